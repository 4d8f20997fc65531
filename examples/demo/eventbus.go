package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/reconcilekit/reconcilekit/examples/eventbus/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv"
)

// busUser is the one at the keyboard in the story of an EventBus.
type busUser struct {
	client.Client
	operator *operator
	counter  *testenv.Counter

	bus     *v1alpha1.EventBus
	servers *appsv1.StatefulSet
	others  []client.Object // its other children
	seen    string          // the resourceVersion of the bus before the edit
	applies float64         // successful runs of the hook before the restart
}

// busStory shows what an operator owns.
func busStory(c client.Client, operator *operator, counter *testenv.Counter) []step {
	child := metav1.ObjectMeta{Namespace: "default", Name: "eventbus-orders"}
	u := &busUser{
		Client: c, operator: operator, counter: counter,
		bus: &v1alpha1.EventBus{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "orders"},
			Spec:       v1alpha1.EventBusSpec{Native: &v1alpha1.Native{Replicas: 3}},
		},
		servers: &appsv1.StatefulSet{ObjectMeta: child},
		others:  []client.Object{&corev1.Secret{ObjectMeta: child}, &corev1.Service{ObjectMeta: child}},
	}
	return []step{
		{"the operator installed its CRDs", func(context.Context) error { return nil }, u.kindIsServed},
		{"a new EventBus became Ready, with a Secret, a Service and a StatefulSet", u.create, u.childrenAreAsSpecified},
		{"the StatefulSet was scaled down by hand, and the edit was undone", u.scaleDown, u.isReadyAgain},
		{"the operator restarted, and checked the bus and its children with no request but its watches", u.restart, u.checkedForFree},
		{"the EventBus was deleted, and its children were collected", u.delete, u.allIsGone},
	}
}

func (u *busUser) kindIsServed(ctx context.Context) error {
	return u.List(ctx, &v1alpha1.EventBusList{})
}
func (u *busUser) create(ctx context.Context) error { return u.Create(ctx, u.bus) }
func (u *busUser) delete(ctx context.Context) error { return u.Delete(ctx, u.bus) }

func (u *busUser) scaleDown(ctx context.Context) error {
	u.seen = u.bus.ResourceVersion
	return u.Patch(ctx, u.servers, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"replicas":1}}`)))
}

func (u *busUser) all() []client.Object {
	return append([]client.Object{u.servers, u.bus}, u.others...)
}

func (u *busUser) childrenAreAsSpecified(ctx context.Context) error {
	for _, obj := range u.all() {
		if err := u.Get(ctx, client.ObjectKeyFromObject(obj), obj); err != nil {
			return err
		}
	}
	if want := u.bus.Spec.Native.Replicas; *u.servers.Spec.Replicas != want || u.servers.Status.ReadyReplicas != want {
		return fmt.Errorf("the StatefulSet asks for %d replicas, and %d are ready", *u.servers.Spec.Replicas, u.servers.Status.ReadyReplicas)
	}
	if !status.IsTrue(u.bus, status.Ready) {
		return fmt.Errorf("the conditions are %v", u.bus.Status.Conditions)
	}
	return nil
}

// isReadyAgain does not take the Ready from before the edit. The operator would
// then be stopped while it has yet to report the roll-out and its end.
func (u *busUser) isReadyAgain(ctx context.Context) error {
	if err := u.childrenAreAsSpecified(ctx); err != nil || u.bus.ResourceVersion != u.seen {
		return err
	}
	return errors.New("the operator has not reported the roll-out yet")
}

func (u *busUser) restart(ctx context.Context) (err error) {
	if err := u.operator.stop(); err != nil {
		return err
	}
	u.counter.Reset()
	u.applies, err = successfulApplies()
	u.operator.start(ctx)
	return err
}

func (u *busUser) checkedForFree(context.Context) error {
	if applies, err := successfulApplies(); err != nil || applies == u.applies {
		return errors.Join(errors.New("the operator has not run its hook yet"), err)
	}
	requests := u.counter.Requests()
	requests = slices.Concat(requests.For("eventbuses"), requests.For("secrets"), requests.For("services"), requests.For("statefulsets"))
	// An informer may start with a list.
	requests = slices.DeleteFunc(requests, func(r testenv.Request) bool { return r.Verb == "watch" || r.Verb == "list" })
	if len(requests) > 0 {
		return fmt.Errorf("the operator sent %v", requests)
	}
	return nil
}

// successfulApplies reads from the operators' metrics how often Apply has succeeded.
func successfulApplies() (n float64, err error) {
	families, err := metrics.Registry.Gather()
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			labels := map[string]string{}
			for _, label := range metric.GetLabel() {
				labels[label.GetName()] = label.GetValue()
			}
			if family.GetName() == "reconcilekit_app_hook_outcomes_total" && labels["hook"] == "apply" && labels["outcome"] == "succeeded" {
				n += metric.GetCounter().GetValue()
			}
		}
	}
	return n, err
}

func (u *busUser) allIsGone(ctx context.Context) error {
	for _, obj := range u.all() {
		if err := u.Get(ctx, client.ObjectKeyFromObject(obj), obj); !apierrors.IsNotFound(err) {
			return errors.Join(fmt.Errorf("the %T is not gone", obj), err)
		}
	}
	return nil
}
