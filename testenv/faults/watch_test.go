package faults

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// withoutWatchList makes client-go's informers list and then watch.
type withoutWatchList struct{ kubernetes.Interface }

func (withoutWatchList) IsWatchListSemanticsUnSupported() bool { return true }

type informerFunc func(*rest.Config) cache.SharedIndexInformer

func typedInformer(contentType string, watchList bool) informerFunc {
	return func(cfg *rest.Config) cache.SharedIndexInformer {
		cfg.ContentType = contentType
		var clients kubernetes.Interface = kubernetes.NewForConfigOrDie(cfg)
		if !watchList {
			clients = withoutWatchList{clients}
		}
		return informers.NewSharedInformerFactoryWithOptions(clients, 0, informers.WithNamespace("ns")).Core().V1().ConfigMaps().Informer()
	}
}

func metadataInformer(cfg *rest.Config) cache.SharedIndexInformer {
	return metadatainformer.NewFilteredMetadataInformer(metadata.NewForConfigOrDie(cfg), corev1.SchemeGroupVersion.WithResource("configmaps"),
		"ns", 0, nil, func(o *metav1.ListOptions) { o.FieldSelector = "metadata.name!=unwatched" }).Informer()
}

func informerFormats() map[string]informerFunc {
	return map[string]informerFunc{
		"JSON watch-list":         typedInformer(runtime.ContentTypeJSON, true),
		"protobuf watch-list":     typedInformer(runtime.ContentTypeProtobuf, true),
		"protobuf list and watch": typedInformer(runtime.ContentTypeProtobuf, false),
		"metadata with selector":  metadataInformer,
	}
}

// The operator here is bare client-go. It notes what its informer shows it.
func TestCachesAreStaleUnderLagAndGapAndOnlyThen(t *testing.T) {
	t.Parallel()
	for name, newInformer := range informerFormats() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			all := sweepVerdicts(t, func(c Cluster) Scenario {
				var stale, deleted, tombstone atomic.Bool
				operator := func(ctx context.Context, cfg *rest.Config) error {
					own, err := newClient(cfg)
					if err != nil {
						return err
					}
					informer := newInformer(cfg)
					_, err = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: func(obj any) {
						_, missed := obj.(cache.DeletedFinalStateUnknown)
						tombstone.Store(missed)
						deleted.Store(true)
					}})
					go informer.RunWithContext(ctx)
					cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
					err = errors.Join(err, ensure(ctx, own, "unwatched"), ensure(ctx, own, "a"))
					_, cached, _ := informer.GetStore().GetByKey("ns/a")
					stale.Store(!cached)
					if err == nil {
						<-ctx.Done()
					}
					return err
				}
				return Scenario{Operator: operator, Steps: []Step{
					step("start", c.Create(namespace()), exists(c, "a")),
					step("delete", c.Delete(configMap("a")), func(context.Context) error {
						if stale.Load() || tombstone.Load() || !deleted.Load() {
							return fmt.Errorf("stale=%v tombstone=%v deleted=%v", stale.Load(), tombstone.Load(), deleted.Load())
						}
						return nil
					}),
				}}
			}, Options{Parallel: 2, Skip: func(at Point) bool { return at.Name == "unwatched" || only(Lag, Gap)(at) }})
			all.requireFailures(t, "start/lag/create_configmaps_ns_a", "delete/gap")
			require.ErrorContains(t, all["start/lag/create_configmaps_ns_a"], "stale=true tombstone=false deleted=true")
			require.ErrorContains(t, all["delete/gap"], "stale=false tombstone=true deleted=true")
		})
	}
}

func TestLagRepeatsTheOldStateInEveryFormat(t *testing.T) {
	t.Parallel()
	for name, newInformer := range informerFormats() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			all := sweepVerdicts(t, func(c Cluster) Scenario {
				var labels atomic.Value
				labels.Store("")
				operator := func(ctx context.Context, cfg *rest.Config) error {
					own, err := newClient(cfg)
					if err != nil {
						return err
					}
					informer := newInformer(cfg)
					_, err = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(_, obj any) {
						labels.Store(fmt.Sprint(labels.Load(), obj.(metav1.Object).GetLabels()))
					}})
					go informer.RunWithContext(ctx)
					cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
					err = errors.Join(err, own.Patch(ctx, configMap("a"), client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"a":"b"}}}`))))
					<-ctx.Done()
					return err
				}
				return Scenario{Operator: operator, Steps: []Step{step("start", c.Create(namespace(), configMap("a")), func(context.Context) error {
					if labels.Load() != "map[a:b]" {
						return fmt.Errorf("updates had %s", labels.Load())
					}
					return nil
				})}}
			}, Options{Skip: only(Lag)})
			require.ErrorContains(t, all["start/lag/patch_configmaps_ns_a"], "updates had map[]map[a:b]")
		})
	}
}
