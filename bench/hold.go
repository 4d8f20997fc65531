package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/handler"
	"github.com/reconcilekit/reconcilekit/testenv"
)

const heldSecret = "credentials"

// holdCost is the requests of all replicas.
type holdCost struct {
	mostWrites  int // of the Secret, by one replica
	gets, lists int // of the Secret, and of Things
}

func measureHold(ctx context.Context, s settings) (lines []line, err error) {
	for replicas := 1; replicas <= 2; replicas++ {
		var writes, gets, lists sample
		for range s.repeats {
			err := withCluster(ctx, func(c *cluster) error {
				cost, err := holdOneSecret(ctx, c, s, replicas)
				writes, gets, lists = append(writes, float64(cost.mostWrites)), append(gets, float64(cost.gets)), append(lists, float64(cost.lists))
				return err
			})
			if err != nil {
				return lines, err
			}
		}
		work := fmt.Sprintf("%d referrers of one held Secret, shards: %d", s.objects, replicas)
		lines = append(lines,
			line{work: work, measure: "most writes of the Secret by one replica", ours: writes, target: atMost(2)},
			line{work: work, measure: "reads of the Secret", ours: gets},
			line{work: work, measure: "list requests for referrers", ours: lists},
		)
	}
	return lines, nil
}

// holdOneSecret creates the referrers, deletes them, and waits until the Secret is released.
func holdOneSecret(ctx context.Context, c *cluster, s settings, replicas int) (cost holdCost, err error) {
	namespace, err := c.newNamespace(ctx)
	if err != nil {
		return cost, err
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: heldSecret}}
	if err := c.user.Create(ctx, secret); err != nil {
		return cost, err
	}
	ctx, stop := context.WithCancel(ctx)
	done, counters := make(chan error, replicas), []*testenv.Counter{}
	defer func() {
		stop()
		for _, counter := range counters {
			err = errors.Join(err, <-done)
			cost.add(counter.Requests())
		}
	}()
	for shard := range replicas {
		selector := ""
		if replicas > 1 {
			selector = fmt.Sprintf("%s=%d", shardLabel, shard)
		}
		cfg, counter := testenv.Count(c.Config())
		mgr, err := c.newHolder(cfg, selector, s.workers)
		if err != nil {
			return cost, err
		}
		counters = append(counters, counter)
		go func() { done <- mgr.Start(ctx); stop() }()
	}

	_, err = c.drive(ctx, namespace, s.objects, func(ctx context.Context, t *Thing) error {
		t.Labels = map[string]string{shardLabel: strconv.Itoa(t.Spec.Index % replicas)}
		return c.user.Create(ctx, t)
	}, func(_ watch.EventType, t *Thing) bool { return isReady(t) })
	if err != nil {
		return cost, err
	}
	if err := c.user.Get(ctx, client.ObjectKeyFromObject(secret), secret); err != nil || len(secret.Finalizers) == 0 {
		return cost, errors.Join(errors.New("the Secret was not held"), err)
	}
	if _, err := c.deleteAll(ctx, namespace, s.objects); err != nil {
		return cost, err
	}
	return cost, wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, patience, false, func(ctx context.Context) (bool, error) {
		err := c.user.Get(ctx, client.ObjectKeyFromObject(secret), secret)
		return len(secret.Finalizers) == 0, err
	})
}

func (cost *holdCost) add(requests testenv.Requests) {
	cost.mostWrites = max(cost.mostWrites, len(requests.For("secrets").Writes()))
	for _, r := range requests {
		switch {
		case r.Resource == "secrets" && r.Verb == "get":
			cost.gets++
		case r.Resource == "things" && r.Verb == "list":
			cost.lists++
		}
	}
}

// newHolder returns an operator whose Things all hold one Secret.
func (c *cluster) newHolder(cfg *rest.Config, selector string, workers int) (manager.Manager, error) {
	opts := manager.Options{
		Scheme:     c.user.Scheme(),
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{MaxConcurrentReconciles: workers, SkipNameValidation: new(true)},
	}
	if err := app.Shard(&opts, selector, &Thing{}); err != nil {
		return nil, err
	}
	mgr, err := manager.New(cfg, opts)
	if err != nil {
		return nil, err
	}
	hook := func(_ context.Context, t *Thing) (app.Result, error) {
		t.Status.ID = t.Name
		return app.Result{}, nil
	}
	things, err := app.New(mgr, app.Hooks[*Thing]{Apply: hook, Cleanup: hook, Refs: func(t *Thing) []handler.Ref {
		return []handler.Ref{{Kind: schema.GroupKind{Kind: "Secret"}, Namespace: t.Namespace, Name: heldSecret}}
	}}, app.Options{
		Finalizer: "bench.example.com/cleanup", Recorder: &events.FakeRecorder{},
		RefKinds: []app.RefKind{{Object: &corev1.Secret{}, MetadataOnly: true, Hold: true}},
	})
	if err != nil {
		return nil, err
	}
	return mgr, things.Builder().Complete(things)
}
