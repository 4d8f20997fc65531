package main

import (
	"context"
	"errors"
	"log"
	"os"
	"testing"

	"github.com/go-logr/logr"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/testenv"
)

// shared serves every test, each in a namespace of its own.
var shared *cluster

func TestMain(m *testing.M) {
	ctrllog.SetLogger(logr.Discard())
	srv, err := testenv.Start(context.Background(), testenv.Options{})
	if err != nil {
		log.Fatal(err)
	}
	code := 1
	if shared, err = newCluster(context.Background(), srv); err == nil {
		code = m.Run()
	}
	if err := errors.Join(err, srv.Stop()); err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}
