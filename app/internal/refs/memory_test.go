package refs

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	toolscache "k8s.io/client-go/tools/cache"
)

// manySecrets is a server that cannot stream a list. It notes the heap at each reply.
type manySecrets struct {
	metadata.ResourceInterface
	peak uint64
}

const secrets, annotationSize = 4000, 20_000

func liveHeap() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func (s *manySecrets) Resource(schema.GroupVersionResource) metadata.Getter { return s }
func (s *manySecrets) Namespace(string) metadata.ResourceInterface          { return s }
func (*manySecrets) IsWatchListSemanticsUnSupported() bool                  { return true }

func (*manySecrets) Watch(context.Context, metav1.ListOptions) (apiwatch.Interface, error) {
	return apiwatch.NewFake(), nil
}

func (s *manySecrets) List(_ context.Context, opts metav1.ListOptions) (*metav1.PartialObjectMetadataList, error) {
	page := &metav1.PartialObjectMetadataList{}
	for i, _ := strconv.Atoi(opts.Continue); i < secrets; i++ {
		if opts.Limit > 0 && opts.ResourceVersion != "0" && len(page.Items) == int(opts.Limit) {
			page.Continue = fmt.Sprint(i)
			break
		}
		annotations := map[string]string{"large": strings.Repeat("x", annotationSize)}
		page.Items = append(page.Items, metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i), Annotations: annotations}})
	}
	s.peak = max(s.peak, liveHeap())
	return page, nil
}

func TestTheAnnotationsOfAllSecretsAreNeverHeldAtOnce(t *testing.T) {
	kind, mapper, server := corev1.SchemeGroupVersion.WithKind("Secret"), meta.NewDefaultRESTMapper(nil), &manySecrets{}
	mapper.Add(kind, meta.RESTScopeNamespace)
	informer, before := informers{server, mapper}.informer(kind, ""), liveHeap()
	go informer.RunWithContext(t.Context())
	require.True(t, toolscache.WaitFor(t.Context(), "", informer.HasSyncedChecker()))
	assert.Len(t, informer.GetStore().List(), secrets)
	assert.Less(t, server.peak, before+secrets*annotationSize/5)
}
