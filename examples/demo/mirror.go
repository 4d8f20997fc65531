package main

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/examples/mirror/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/status"
)

// mirrorUser is the one at the keyboard in the story of a Mirror.
type mirrorUser struct {
	client.Client
	operator *operator
	source   *corev1.Secret
	mirror   *v1alpha1.Mirror
	crd      *apiextensionsv1.CustomResourceDefinition
}

// mirrorStory shows references, the CRD guard and a finalizer.
func mirrorStory(c client.Client, operator *operator) []step {
	token := metav1.ObjectMeta{Namespace: "default", Name: "token"}
	u := mirrorUser{
		Client: c, operator: operator,
		source: &corev1.Secret{ObjectMeta: token, Data: map[string][]byte{"value": []byte("first")}},
		mirror: &v1alpha1.Mirror{ObjectMeta: token, Spec: v1alpha1.MirrorSpec{SecretName: token.Name, Namespaces: []string{"team-a", "team-b"}}},
		crd:    &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "mirrors." + v1alpha1.Group}},
	}
	u.source.Labels = map[string]string{v1alpha1.ShareLabel: "true"}
	return []step{
		{"the operator installed the CRD " + u.crd.Name, u.prepare, u.crdIsAsShipped},
		{"a new Mirror became Ready, with copies of its Secret in team-a and team-b", u.create, u.copiesAreCurrent},
		{"the Secret was rotated, and the copies followed", u.rotate, u.copiesAreCurrent},
		{"the CRD was edited by hand, and the guard restored it", u.tamper, u.crdIsAsShipped},
		{"the Mirror was deleted, and its copies were cleaned up", u.delete, u.allIsGone},
	}
}

func (u mirrorUser) prepare(ctx context.Context) error {
	errs := []error{u.Create(ctx, u.source)}
	for _, name := range u.mirror.Spec.Namespaces {
		errs = append(errs, u.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1alpha1.AcceptLabel: "true"}}}))
	}
	u.operator.start(ctx) // only now, so that its cache has the namespaces before the Mirror
	return errors.Join(errs...)
}

func (u mirrorUser) create(ctx context.Context) error { return u.Create(ctx, u.mirror) }
func (u mirrorUser) delete(ctx context.Context) error { return u.Delete(ctx, u.mirror) }

func (u mirrorUser) rotate(ctx context.Context) error {
	u.source.Data["value"] = []byte("second")
	return u.Update(ctx, u.source)
}

func (u mirrorUser) tamper(ctx context.Context) error {
	return u.Patch(ctx, u.crd, client.RawPatch(types.JSONPatchType, []byte(`[{"op":"remove","path":"/spec/versions/0/additionalPrinterColumns"}]`)))
}

func (u mirrorUser) crdIsAsShipped(ctx context.Context) error {
	if err := u.Get(ctx, client.ObjectKeyFromObject(u.crd), u.crd); err != nil {
		return err
	}
	if len(u.crd.Spec.Versions[0].AdditionalPrinterColumns) == 0 {
		return errors.New("its printer columns are missing")
	}
	return u.List(ctx, &v1alpha1.MirrorList{})
}

func (u mirrorUser) copiesAreCurrent(ctx context.Context) error {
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

func (u mirrorUser) allIsGone(ctx context.Context) error {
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
