package app_test

import (
	"context"
	"errors"
	"log"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/handler"
)

// A User keeps its Secret until it has been cleaned up, and a Tenant stays while it has Users.
func ExampleApp_Referrers() {
	var (
		mgr manager.Manager
		db  database
	)
	err := addTenantsAndUsers(mgr, db)
	if err != nil {
		log.Fatal(err)
	}
}

type database interface {
	ApplyTenant(context.Context, *Tenant) (app.Result, error)
	DropTenant(context.Context, *Tenant) (app.Result, error)
	ApplyUser(context.Context, *User) (app.Result, error)
	DropUser(context.Context, *User) (app.Result, error)
}

func addTenantsAndUsers(mgr manager.Manager, db database) error {
	users, err := app.New(mgr, app.Hooks[*User]{
		Refs: func(u *User) []handler.Ref {
			return []handler.Ref{
				{Kind: schema.GroupKind{Kind: "Secret"}, Namespace: u.Namespace, Name: u.Spec.Secret},
				{Kind: schema.GroupKind{Group: "db.example.com", Kind: "Tenant"}, Namespace: u.Namespace, Name: u.Spec.Tenant},
			}
		},
		Apply:   db.ApplyUser,
		Cleanup: db.DropUser,
	}, app.Options{
		Finalizer: "db.example.com/cleanup",
		RefKinds: []app.RefKind{
			{Object: &corev1.Secret{}, MetadataOnly: true, Hold: true},
			{Object: &Tenant{}, WakeOn: predicate.GenerationChangedPredicate{}},
		},
	})
	if err != nil {
		return err
	}
	tenants, err := app.New(mgr, app.Hooks[*Tenant]{
		Apply:   db.ApplyTenant,
		Cleanup: db.DropTenant,
		InUse: func(ctx context.Context, t *Tenant) ([]handler.Ref, error) {
			return users.Referrers(ctx, t)
		},
	}, app.Options{Finalizer: "db.example.com/cleanup"})
	if err != nil {
		return err
	}
	return errors.Join(users.Builder().Complete(users), tenants.Builder().Complete(tenants))
}
