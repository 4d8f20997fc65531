package main

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/faults"
)

func TestAUserSurvivesEveryFault(t *testing.T) {
	if testing.Short() {
		t.Skip("a sweep takes a while")
	}
	operator := faults.Manager(newScheme("v1"), func(ctx context.Context, mgr ctrl.Manager) error {
		return setUp(mgr, &http.Client{Transport: faults.Transport(ctx, nil)})
	})
	faults.Sweep(t, func(c faults.Cluster) faults.Scenario {
		db, shop := newFakeServer(t, c.Client), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}
		rotate, rotated := rotation(c, db)
		return faults.Scenario{Operator: operator, Steps: []faults.Step{
			{Name: "create", Do: c.Create(shop, db.adminSecret(), alice()), Check: db.letsAliceIn("orders")},
			{Name: "rotate", Do: rotate, Check: rotated},
			{Name: "delete-namespace", Do: c.Delete(shop), Check: func(ctx context.Context) error {
				return errors.Join(db.isEmpty(ctx), isGone(ctx, c.Client, shop))
			}},
		}}
	}, faults.Options{Server: testenv.Options{CRDs: testenv.FS(crds), Scheme: newScheme("v1")}})
}

// rotation returns the two halves of a step that asks for a new password.
func rotation(c faults.Cluster, db *fakeServer) (do, check func(context.Context) error) {
	var before map[string][]byte
	do = func(ctx context.Context) (err error) {
		before, err = db.told(ctx)
		return errors.Join(client.IgnoreNotFound(err), c.Patch(alice(), `{"spec":{"rotation":"june"}}`)(ctx))
	}
	return do, func(ctx context.Context) error {
		now, err := db.told(ctx)
		if err == nil && bytes.Equal(now["password"], before["password"]) {
			err = errors.New("the password is the old one")
		}
		return errors.Join(err, db.letsAliceIn("orders")(ctx))
	}
}

func isGone(ctx context.Context, c client.Reader, obj client.Object) error {
	err := c.Get(ctx, client.ObjectKeyFromObject(obj), obj.DeepCopyObject().(client.Object))
	if apierrors.IsNotFound(err) {
		return nil
	}
	return errors.Join(errors.New(obj.GetName()+" is still there"), err)
}
