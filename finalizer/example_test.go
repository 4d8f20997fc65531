package finalizer_test

import (
	"context"
	"log"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/finalizer"
)

func Example() {
	var (
		ctx              context.Context
		c                client.Client
		obj              *corev1.Service // as read from the cache
		create, teardown func(context.Context, *corev1.Service) error
	)
	const name, formerName = "example.com/dns-record", "dns-record"

	reconcile := func() error {
		if obj.DeletionTimestamp == nil {
			if err := finalizer.Add(ctx, c, obj, name, formerName); err != nil {
				return err
			}
			return create(ctx, obj) // in the same reconcile
		}
		if !finalizer.Has(obj, name, formerName) {
			return nil
		}
		if err := teardown(ctx, obj); err != nil {
			return err
		}
		return finalizer.Remove(ctx, c, obj, name, formerName)
	}
	if err := reconcile(); err != nil {
		log.Print(err)
	}
}
