package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/examples/mirror/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv"
)

// step does something as a user would, and waits until it observes the result.
type step struct {
	observed  string
	do, check func(context.Context) error
}

// user is the one at the keyboard.
type user struct {
	client.Client
	source *corev1.Secret
	mirror *v1alpha1.Mirror
	crd    *apiextensionsv1.CustomResourceDefinition
}

func play(ctx context.Context, out io.Writer, cfg *rest.Config, operator *testenv.Counter) error {
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), apiextensionsv1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return err
	}
	c, err := client.New(cfg, client.Options{Scheme: scheme})
	if err != nil {
		return err
	}
	token := metav1.ObjectMeta{Namespace: "default", Name: "token"}
	u := user{
		Client: c,
		source: &corev1.Secret{ObjectMeta: token, Data: map[string][]byte{"value": []byte("first")}},
		mirror: &v1alpha1.Mirror{ObjectMeta: token, Spec: v1alpha1.MirrorSpec{SecretName: token.Name, Namespaces: []string{"team-a", "team-b"}}},
		crd:    &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "mirrors." + v1alpha1.Group}},
	}
	for _, s := range []step{
		{"the operator installed the CRD " + u.crd.Name, u.prepare, u.crdIsAsShipped},
		{"a new Mirror became Ready, with copies of its Secret in team-a and team-b", u.create, u.copiesAreCurrent},
		{"the Secret was rotated, and the copies followed", u.rotate, u.copiesAreCurrent},
		{"the CRD was tampered with, and the guard restored it", u.tamper, u.crdIsAsShipped},
		{"the Mirror was deleted, and its copies were cleaned up", u.delete, u.allIsGone},
	} {
		if err := s.run(ctx); err != nil {
			return fmt.Errorf("did not see that %s: %w", s.observed, err)
		}
		_, _ = fmt.Fprintln(out, "ok ", s.observed)
	}
	_, _ = fmt.Fprintln(out, "\nThe operator's writes to the Mirror:")
	for _, r := range operator.Requests().For("mirrors").Writes() {
		_, _ = fmt.Fprintln(out, "   ", r)
	}
	return nil
}

func (s step) run(ctx context.Context) error {
	last := s.do(ctx)
	if last != nil {
		return last
	}
	err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		last = s.check(ctx)
		return last == nil, nil
	})
	return errors.Join(err, last)
}

func (u user) prepare(ctx context.Context) error {
	errs := []error{u.Create(ctx, u.source)}
	for _, name := range u.mirror.Spec.Namespaces {
		errs = append(errs, u.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1alpha1.AcceptLabel: "true"}}}))
	}
	return errors.Join(errs...)
}

func (u user) create(ctx context.Context) error { return u.Create(ctx, u.mirror) }
func (u user) delete(ctx context.Context) error { return u.Delete(ctx, u.mirror) }

func (u user) rotate(ctx context.Context) error {
	u.source.Data["value"] = []byte("second")
	return u.Update(ctx, u.source)
}

func (u user) tamper(ctx context.Context) error {
	return u.Patch(ctx, u.crd, client.RawPatch(types.JSONPatchType, []byte(`[{"op":"remove","path":"/spec/versions/0/additionalPrinterColumns"}]`)))
}

func (u user) crdIsAsShipped(ctx context.Context) error {
	if err := u.Get(ctx, client.ObjectKeyFromObject(u.crd), u.crd); err != nil {
		return err
	}
	if len(u.crd.Spec.Versions[0].AdditionalPrinterColumns) == 0 {
		return errors.New("its printer columns are missing")
	}
	return u.List(ctx, &v1alpha1.MirrorList{})
}

func (u user) copiesAreCurrent(ctx context.Context) error {
	if err := u.Get(ctx, client.ObjectKeyFromObject(u.mirror), u.mirror); err != nil {
		return err
	}
	if !status.IsTrue(u.mirror, status.Ready) {
		return fmt.Errorf("the conditions are %v", u.mirror.Status.Conditions)
	}
	for _, namespace := range u.mirror.Spec.Namespaces {
		var s corev1.Secret
		if err := u.Get(ctx, client.ObjectKey{Namespace: namespace, Name: u.source.Name}, &s); err != nil {
			return err
		}
		if string(s.Data["value"]) != string(u.source.Data["value"]) {
			return fmt.Errorf("the copy in %s is out of date", namespace)
		}
	}
	return nil
}

func (u user) allIsGone(ctx context.Context) error {
	if err := u.Get(ctx, client.ObjectKeyFromObject(u.mirror), &v1alpha1.Mirror{}); !apierrors.IsNotFound(err) {
		return errors.Join(errors.New("the Mirror is not gone"), err)
	}
	var copies corev1.SecretList
	if err := u.List(ctx, &copies, client.HasLabels{v1alpha1.OwnerLabel}); err != nil {
		return err
	}
	if n := len(copies.Items); n > 0 {
		return fmt.Errorf("%d copies are left", n)
	}
	return nil
}
