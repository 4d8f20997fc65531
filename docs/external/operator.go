package main

import (
	"context"
	"crypto/rand"
	"net/http"
	"net/url"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/children"
	"github.com/reconcilekit/reconcilekit/handler"
)

type operator struct {
	kids *children.Applier
	live client.Reader
	http *http.Client
}

func setUp(mgr ctrl.Manager, httpClient *http.Client) error {
	kids, err := children.New(mgr, &DatabaseUser{}, children.Options{Domain: "db.example.com", Kinds: []client.Object{&corev1.Secret{}}})
	if err != nil {
		return err
	}
	o := operator{kids, mgr.GetAPIReader(), httpClient}
	users, err := app.New(mgr, app.Hooks[*DatabaseUser]{
		Refs: func(user *DatabaseUser) []handler.Ref {
			return []handler.Ref{{Kind: schema.GroupKind{Kind: "Secret"}, Namespace: user.Namespace, Name: user.Spec.AdminSecret}}
		},
		Apply:   o.apply,
		Cleanup: o.cleanup,
	}, app.Options{
		Finalizer: "db.example.com/user",
		RefKinds:  []app.RefKind{{Object: &corev1.Secret{}, MetadataOnly: true, Hold: true}},
	})
	if err != nil {
		return err
	}
	return users.Builder().WatchesRawSource(kids.Source()).Complete(users)
}

func (o operator) apply(ctx context.Context, user *DatabaseUser) (app.Result, error) {
	db, err := o.connect(ctx, user)
	if err != nil {
		return app.Result{}, err
	}
	return app.ResultOf(o.kids.Apply(ctx, user, []children.Child{{
		Object: &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: user.Name}, StringData: map[string]string{"password": rand.Text()}},
		Once:   true,
		Derive: func(values map[string][]byte) map[string][]byte {
			u := url.URL{Scheme: "postgres", User: url.UserPassword(login(user), string(values["password"])), Host: db.url.Hostname(), Path: user.Spec.Database}
			return map[string][]byte{"url": []byte(u.String())}
		},
		Rotate: map[string]string{"password": user.Spec.Rotation},
		Provision: func(ctx context.Context, values map[string][]byte) error {
			return db.putUser(ctx, login(user), account{Database: user.Spec.Database, Password: string(values["password"])})
		},
	}}))
}

func (o operator) cleanup(ctx context.Context, user *DatabaseUser) (app.Result, error) {
	db, err := o.connect(ctx, user)
	if err != nil {
		return app.Result{}, err
	}
	return app.Result{}, db.deleteUser(ctx, login(user))
}

// login needs nothing that is stored, so a retry, a clean-up and a restored object all find the same user.
func login(user *DatabaseUser) string { return user.Namespace + "." + user.Name }

func (o operator) connect(ctx context.Context, user *DatabaseUser) (database, error) {
	admin := &corev1.Secret{}
	if err := o.live.Get(ctx, client.ObjectKey{Namespace: user.Namespace, Name: user.Spec.AdminSecret}, admin); err != nil {
		return database{}, err
	}
	return newDatabase(o.http, string(admin.Data["url"]), string(admin.Data["token"]))
}
