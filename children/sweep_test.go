package children_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/children"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/faults"
)

// onRequest keeps the package well within the time that go test allows.
func onRequest(t *testing.T) {
	if testing.Short() || flag.Lookup("test.run").Value.String() == "" {
		t.Skip("plays the steps once for each fault; ask for it with -run EveryFault")
	}
	t.Parallel()
}

// shopOperator applies the list for each Shop.
func shopOperator(kinds []client.Object, listFor func(*Shop) list) func(context.Context, manager.Manager) error {
	return func(_ context.Context, mgr manager.Manager) error {
		kids, err := children.New(mgr, &Shop{}, children.Options{Domain: domain, Kinds: kinds})
		if err != nil {
			return err
		}
		return builder.ControllerManagedBy(mgr).For(&Shop{}).WatchesRawSource(kids.Source()).Complete(
			reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
				shop := &Shop{}
				if err := mgr.GetClient().Get(ctx, req.NamespacedName, shop); err != nil {
					return reconcile.Result{}, client.IgnoreNotFound(err)
				}
				_, err := kids.Apply(ctx, shop, listFor(shop))
				return reconcile.Result{}, err
			}))
	}
}

// sweep runs the steps against shopOperator.
func sweep(t *testing.T, kinds []client.Object, scenario func(faults.Cluster) (func(*Shop) list, []faults.Step)) {
	onRequest(t)
	opts := serverOptions()
	opts.Controllers = testenv.GarbageCollection
	faults.Sweep(t, func(c faults.Cluster) faults.Scenario {
		listFor, steps := scenario(c)
		return faults.Scenario{Steps: steps, Operator: faults.Manager(opts.Scheme, shopOperator(kinds, listFor))}
	}, faults.Options{Server: opts, FailNoOpWrites: true})
}

func newShop() *Shop { return &Shop{ObjectMeta: named("shop"), Spec: testfixture.Spec{Size: 1}} }

func inDefault(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: name}
}

// configMapsAre checks the name, the number of owners and the data of each ConfigMap.
func configMapsAre(c faults.Cluster, want ...string) func(context.Context) error {
	return func(ctx context.Context) error {
		var all corev1.ConfigMapList
		err := c.Client.List(ctx, &all, client.InNamespace(metav1.NamespaceDefault))
		var got []string
		for _, m := range all.Items {
			got = append(got, fmt.Sprintf("%s %d %s", m.Name, len(m.OwnerReferences), labels.Set(m.Data)))
		}
		if err == nil && !slices.Equal(got, want) {
			err = fmt.Errorf("the ConfigMaps are %q, not %q", got, want)
		}
		return err
	}
}

func TestCreatingChangingAndPruningSurviveEveryFault(t *testing.T) {
	sweep(t, []client.Object{&corev1.ConfigMap{}}, func(c faults.Cluster) (func(*Shop) list, []faults.Step) {
		return func(shop *Shop) list {
				if shop.Spec.Size == 3 {
					return nil
				}
				return listOf(configMap("a", fmt.Sprint("k", shop.Spec.Size), "v"))
			}, []faults.Step{
				{Name: "create", Do: c.Create(newShop()), Check: configMapsAre(c, "a 1 k1=v")},
				{Name: "change", Do: c.Patch(newShop(), `{"spec":{"size":2}}`), Check: configMapsAre(c, "a 1 k2=v")},
				{Name: "delete-child", Do: c.Delete(configMap("a")), Check: configMapsAre(c, "a 1 k2=v")},
				{Name: "prune", Do: c.Patch(newShop(), `{"spec":{"size":3}}`), Check: configMapsAre(c)},
			}
	})
}

func TestOnceSurvivesEveryFault(t *testing.T) {
	sweep(t, []client.Object{&corev1.Secret{}}, func(c faults.Cluster) (func(*Shop) list, []faults.Step) {
		// Each reconcile has a new password. Once one is stored, no other may be.
		var mu sync.Mutex
		seen := map[string]bool{}
		check := func(ctx context.Context) error {
			mu.Lock()
			defer mu.Unlock()
			secret := &corev1.Secret{}
			if err := c.Client.Get(ctx, inDefault("a"), secret); err != nil {
				return err
			}
			if seen[string(secret.Data["password"])] = true; len(seen) > 1 || len(secret.Labels) == 0 {
				return fmt.Errorf("it has had %d passwords, and has the labels %v", len(seen), secret.Labels)
			}
			return nil
		}
		return func(*Shop) list {
				_ = check(t.Context()) // to see what is stored before each apply
				return list{{Object: password("a"), Once: true}}
			}, []faults.Step{
				{Name: "create", Do: c.Create(newShop()), Check: check},
				{Name: "unlabel", Do: c.Patch(password("a"), `{"metadata":{"labels":null}}`), Check: check},
			}
	})
}

func TestRecreatingSurvivesEveryFault(t *testing.T) {
	sweep(t, []client.Object{&appsv1.StatefulSet{}}, func(c faults.Cluster) (func(*Shop) list, []faults.Step) {
		set := &appsv1.StatefulSet{}
		serviceIs := func(want string) func(context.Context) error {
			return func(ctx context.Context) error {
				if err := c.Client.Get(ctx, inDefault("a"), set); err != nil || set.Spec.ServiceName == want {
					return err
				}
				return fmt.Errorf("the service is %s", set.Spec.ServiceName)
			}
		}
		change := func(ctx context.Context) error {
			pod := configMap("pod")
			pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "StatefulSet", Name: "a", UID: set.UID}}
			return errors.Join(c.Create(pod)(ctx), c.Server.Settle(ctx), c.Patch(newShop(), `{"spec":{"size":2}}`)(ctx))
		}
		return func(shop *Shop) list {
				want := statefulSet("a", "shop:1")
				want.Spec.ServiceName = fmt.Sprint("v", shop.Spec.Size)
				return list{{Object: want, Recreate: true, KeepPods: true}}
			}, []faults.Step{
				{Name: "create", Do: c.Create(newShop()), Check: serviceIs("v1")},
				{Name: "recreate", Do: change, Check: func(ctx context.Context) error {
					return errors.Join(serviceIs("v2")(ctx), configMapsAre(c, "pod 0 ")(ctx))
				}},
			}
	})
}

func TestAdoptingSurvivesEveryFault(t *testing.T) {
	sweep(t, []client.Object{&corev1.ConfigMap{}}, func(c faults.Cluster) (func(*Shop) list, []faults.Step) {
		// It was written with Create, and has our marks but no controller.
		restore := func(ctx context.Context) error {
			old := configMap("a", "dropped", "v")
			old.Namespace, old.Annotations = metav1.NamespaceDefault, map[string]string{domain + "/owner": "Widget.test.example.com/default/shop"}
			return errors.Join(c.Client.Create(ctx, old, client.FieldOwner(domain)), c.Create(newShop())(ctx))
		}
		return func(*Shop) list { return listOf(configMap("a", "k", "v")) }, []faults.Step{
			{Name: "adopt", Do: restore, Check: configMapsAre(c, "a 1 k=v")},
		}
	})
}
