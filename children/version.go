package children

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"hash/maphash"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children/internal/fields"
	"github.com/reconcilekit/reconcilekit/children/internal/intent"
	"github.com/reconcilekit/reconcilekit/children/internal/marks"
	"github.com/reconcilekit/reconcilekit/children/internal/store"
)

// versions turns what the server sends into what the store holds.
type versions struct {
	marks    marks.Scheme
	selector labels.Selector
	manager  string
	seed     maphash.Seed
}

func (vs versions) of(k *kind, obj client.Object) *store.Version {
	v := &store.Version{Object: obj, Watched: vs.selector.Matches(labels.Set(obj.GetLabels()))}
	if secret, ok := obj.(*hashedSecret); ok {
		v.Object, v.Data, v.Values = secret.PartialObjectMetadata, secret.data, secret.values
	}
	v.Readiness = k.readiness.Of(v.Object)
	if k.watchStatus {
		contents, _ := intent.Contents(obj) // it came from the server
		status, _ := json.Marshal(contents["status"])
		v.Status = maphash.Bytes(vs.seed, status)
	}
	v.OwnerID, v.Owner = vs.marks.Candidate(obj, k.gvk.GroupKind())

	// A sum does not depend on the order of a map.
	add := func(name, value string) { v.Digest += maphash.Comparable(vs.seed, [2]string{name, value}) }
	add("uid", string(obj.GetUID()))
	add("label", obj.GetLabels()[vs.marks.Key(marks.Owner)])
	add("owner", v.OwnerID)
	if set := fields.Entries(obj.GetManagedFields()).Applied(vs.manager); set != nil {
		add("applied", set.GetRawString())
	}
	for key, value := range obj.GetAnnotations() {
		if marks.IsMark(key) && strings.HasPrefix(key, vs.marks.Domain) {
			add(key, value)
		}
	}
	for _, ref := range obj.GetOwnerReferences() {
		add("reference", string(ref.UID))
	}
	v.Digest += secretData(v.Data).sum()
	v.Digest += maphash.Comparable(vs.seed, [2]bool{v.Watched, obj.GetDeletionTimestamp() != nil})
	return v
}

// trim returns what is cached of obj, which it may modify. Where that is metadata,
// others' annotations go too: kubectl apply stores a whole Secret in one.
func (vs versions) trim(obj client.Object) client.Object {
	partial, _ := obj.(*metav1.PartialObjectMetadata)
	if isSecret(obj) {
		partial = meta.AsPartialObjectMetadata(obj).DeepCopy()
		partial.APIVersion, partial.Kind = "v1", "Secret"
		hashed := &hashedSecret{PartialObjectMetadata: partial, data: hashData(vs.seed, obj)}
		if vs.marks.Get(obj, marks.Derived) != "" {
			hashed.values = valuesOf(obj)
		}
		obj = hashed
	}
	if partial != nil {
		maps.DeleteFunc(partial.Annotations, func(key, _ string) bool { return !marks.IsMark(key) && !strings.HasPrefix(key, vs.marks.Domain+"/") })
	}
	return obj
}

// listPage lists Secrets in small pages and trims each, so that a server that cannot
// stream a list does not make us hold all their data at once.
func (vs versions) listPage(ctx context.Context, lister toolscache.ListerWithContext, kind runtime.Object, opts metav1.ListOptions) (runtime.Object, error) {
	if !isSecret(kind) {
		return lister.ListWithContext(ctx, opts)
	}
	opts.Limit, opts.ResourceVersion = 100, "" // the watch cache ignores a limit at version 0
	page, err := lister.ListWithContext(ctx, opts)
	if err != nil {
		return nil, err
	}
	list := page.(metav1.ListInterface)
	trimmed := &internalversion.List{ListMeta: metav1.ListMeta{ResourceVersion: list.GetResourceVersion(), Continue: list.GetContinue()}}
	return trimmed, meta.EachListItem(page, func(item runtime.Object) error {
		trimmed.Items = append(trimmed.Items, vs.trim(item.(client.Object)))
		return nil
	})
}

// hashedSecret is all that is kept of a Secret. Its fingerprint must not cover
// its values, so these hashes show whether they are ours.
type hashedSecret struct {
	*metav1.PartialObjectMetadata
	data   secretData
	values map[string][]byte // only where the list needs them
}

func isSecret(obj runtime.Object) bool {
	_, typed := obj.(*corev1.Secret)
	u, ok := obj.(*unstructured.Unstructured)
	return typed || ok && u.GetKind() == "Secret" && u.GetAPIVersion() == "v1"
}

// secretData has a hash of each key of a Secret together with its value.
type secretData map[string]uint64

func (d secretData) sum() (sum uint64) {
	for _, hash := range d {
		sum += hash
	}
	return sum
}

func hashData(seed maphash.Seed, secret client.Object) secretData {
	hashes := secretData{}
	for key, value := range valuesOf(secret) {
		hashes[key] = maphash.Comparable(seed, [2]uint64{maphash.String(seed, key), maphash.Bytes(seed, value)})
	}
	return hashes
}

// valuesOf returns the data of a Secret, and never nil.
func valuesOf(secret client.Object) map[string][]byte {
	values := map[string][]byte{}
	switch secret := secret.(type) {
	case *corev1.Secret:
		maps.Copy(values, secret.Data)
	case *unstructured.Unstructured:
		data, _ := secret.Object["data"].(map[string]any)
		for key, value := range data {
			text, _ := value.(string)
			values[key], _ = base64.StdEncoding.DecodeString(text) // the server refuses what is not
		}
	}
	return values
}
