package app_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/fstest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/faults"
)

func TestExternalStoreKeyedByUIDSurvivesEveryFault(t *testing.T) {
	t.Parallel()
	scheme, gv := runtime.NewScheme(), schema.GroupVersion{Group: "sweep.example.com", Version: "v1"}
	scheme.AddKnownTypes(gv, &SweptDisk{}, &SweptDiskList{})
	metav1.AddToGroupVersion(scheme, gv)
	if err := corev1.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	disk := &SweptDisk{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	disk.Spec.Size = 1

	faults.Sweep(t, func(c faults.Cluster) faults.Scenario {
		store := &sweptStore{volumes: map[types.UID]sweptVolume{}}
		return faults.Scenario{
			Operator: func(ctx context.Context, cfg *rest.Config) error { return store.runOperator(ctx, cfg, scheme) },
			Steps: []faults.Step{
				{Name: "create", Do: c.Create(disk), Check: store.matches(c.Client, 1)},
				{Name: "delete", Do: c.Delete(disk), Check: store.matches(c.Client, 0)},
				{Name: "create-again", Do: c.Create(disk), Check: store.matches(c.Client, 1)},
				{Name: "resize", Do: c.Patch(disk, `{"spec":{"size":2}}`), Check: store.matches(c.Client, 1)},
			},
		}
	}, faults.Options{
		Server:         testenv.Options{Scheme: scheme, CRDs: testenv.FS(fstest.MapFS{"crd.yaml": {Data: []byte(sweptDiskCRD)}}), Controllers: testenv.NoControllers},
		FailNoOpWrites: true,
	})
}

// sweptStore is an external service. It picks the ID of a volume, and makes one
// volume for each idempotency key.
type sweptStore struct {
	mu      sync.Mutex
	volumes map[types.UID]sweptVolume
}

type sweptVolume struct {
	id   string
	size int
}

func (s *sweptStore) call(operator context.Context, name string, change func()) error {
	return faults.Call(operator, name, func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		change()
		return nil
	})
}

func (s *sweptStore) runOperator(operator context.Context, cfg *rest.Config, scheme *runtime.Scheme) error {
	mgr, err := manager.New(cfg, manager.Options{
		Scheme: scheme, Metrics: metricsserver.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true)},
	})
	if err != nil {
		return err
	}
	disks, err := app.New(mgr, app.Hooks[*SweptDisk]{
		Apply: func(_ context.Context, d *SweptDisk) (app.Result, error) {
			var volume sweptVolume
			err := s.call(operator, "put-volume", func() {
				if volume = s.volumes[d.UID]; volume.id == "" {
					volume.id = rand.String(8)
				}
				volume.size = d.Spec.Size
				s.volumes[d.UID] = volume
			})
			if err == nil {
				d.Status.VolumeID = volume.id
			}
			return app.Result{}, err
		},
		Cleanup: func(_ context.Context, d *SweptDisk) (app.Result, error) {
			return app.Result{}, s.call(operator, "delete-volume", func() { delete(s.volumes, d.UID) })
		},
	}, app.Options{Finalizer: "sweep.example.com/volume"})
	if err != nil {
		return err
	}
	if err := disks.Builder().Complete(disks); err != nil {
		return err
	}
	return mgr.Start(operator)
}

// matches checks that there are n disks, each Ready, and a volume for each.
func (s *sweptStore) matches(c client.Client, n int) func(context.Context) error {
	return func(ctx context.Context) error {
		var disks SweptDiskList
		if err := c.List(ctx, &disks); err != nil {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if len(disks.Items) != n || len(s.volumes) != n {
			return fmt.Errorf("want %d of each, but there are %d disks and the volumes %v", n, len(disks.Items), s.volumes)
		}
		for _, d := range disks.Items {
			if s.volumes[d.UID] != (sweptVolume{d.Status.VolumeID, d.Spec.Size}) || !status.IsTrue(&d, status.Ready) ||
				d.Status.ObservedGeneration != d.Generation || len(d.Status.Conditions) != 1 || len(d.Finalizers) != 1 {
				return fmt.Errorf("the volume is %+v, but the disk has %+v, %+v and finalizers %v", s.volumes[d.UID], d.Spec, d.Status, d.Finalizers)
			}
		}
		return nil
	}
}

type SweptDisk struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Size int `json:"size"`
	} `json:"spec"`
	Status struct {
		VolumeID           string             `json:"volumeID,omitempty"`
		ObservedGeneration int64              `json:"observedGeneration,omitempty"`
		Conditions         []metav1.Condition `json:"conditions,omitempty"`
	} `json:"status,omitzero"`
}

func (d *SweptDisk) GetConditions() []metav1.Condition  { return d.Status.Conditions }
func (d *SweptDisk) SetConditions(c []metav1.Condition) { d.Status.Conditions = c }
func (d *SweptDisk) SetObservedGeneration(g int64)      { d.Status.ObservedGeneration = g }

func (d *SweptDisk) DeepCopyObject() runtime.Object {
	out := *d
	d.DeepCopyInto(&out.ObjectMeta)
	out.Status.Conditions = slices.Clone(d.Status.Conditions)
	return &out
}

type SweptDiskList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []SweptDisk `json:"items"`
}

func (l *SweptDiskList) DeepCopyObject() runtime.Object {
	out := *l
	out.Items = nil
	for _, d := range l.Items {
		out.Items = append(out.Items, *d.DeepCopyObject().(*SweptDisk))
	}
	return &out
}

const sweptDiskCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: disks.sweep.example.com}
spec:
  group: sweep.example.com
  scope: Cluster
  names: {kind: SweptDisk, plural: disks}
  versions:
  - {name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`
