package testenv

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	clientretry "k8s.io/client-go/util/retry"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/internal/retry"
)

func (s *Server) loadCRDs() (*crdinstall.Set, error) {
	m := s.opts.CRDs
	if err := m.check(); err != nil {
		return nil, err
	}
	var parts []*crdinstall.Set
	for _, path := range m.paths { // one by one, so that each must hold a CRD
		set, err := crdinstall.LoadPaths(path)
		if err != nil {
			return nil, err
		}
		parts = append(parts, set)
	}
	for _, fsys := range m.fsys {
		set, err := crdinstall.Load(fsys)
		if err != nil {
			return nil, err
		}
		parts = append(parts, set)
	}
	set, err := crdinstall.Merge(parts...)
	if err != nil {
		return nil, err
	}
	return s.redirectConversions(set)
}

// redirectConversions returns set with its conversion webhooks pointed at the
// gateway. This cannot wait until the CRDs are installed: nothing shows when a
// server has taken up a change of the conversion.
func (s *Server) redirectConversions(set *crdinstall.Set) (*crdinstall.Set, error) {
	docs, _ := s.opts.CRDs.read() // crdinstall has judged the files
	var changed bytes.Buffer
	unchanged := sets.New(set.Names()...)
	for _, doc := range docs {
		var crd apiextensionsv1.CustomResourceDefinition
		if doc.Kind != "CustomResourceDefinition" || json.Unmarshal(doc.json, &crd) != nil || !unchanged.Has(crd.Name) {
			continue
		}
		redirected, err := s.gateway.RedirectConversion(&crd, s.opts.Scheme)
		if redirected {
			unchanged.Delete(crd.Name)
			changed.WriteString("---\n")
			err = json.NewEncoder(&changed).Encode(crd)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: the conversion of %s: %w", doc.origin, crd.Name, err)
		}
	}
	if changed.Len() == 0 {
		return set, nil
	}
	converted, err := crdinstall.LoadReader("the CRDs with a conversion webhook", &changed)
	if err != nil || unchanged.Len() == 0 {
		return converted, err
	}
	return crdinstall.Merge(converted, set.Only(unchanged.UnsortedList()...))
}

// installCRDs returns once objects of each CRD can be created and watched without delay.
func (s *Server) installCRDs(ctx context.Context, set *crdinstall.Set) error {
	installer, err := crdinstall.New(s.config, crdinstall.Options{})
	if err != nil {
		return err
	}
	if _, err := installer.Apply(ctx, set); err != nil {
		return err
	}
	api, err := crdclient.NewForConfig(s.config)
	if err != nil {
		return err
	}
	for _, name := range set.Names() {
		var crd *apiextensionsv1.CustomResourceDefinition
		err := retry.OnError(ctx, clientretry.DefaultRetry, apierrors.IsConflict, func() (err error) {
			crd, err = backdate(ctx, api.CustomResourceDefinitions(), name)
			return err
		})
		if err == nil {
			err = awaitWatchCache(ctx, api, crd)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func backdate(ctx context.Context, crds crdclient.CustomResourceDefinitionInterface, name string) (*apiextensionsv1.CustomResourceDefinition, error) {
	crd, err := crds.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	// The server sleeps 2 s in each create that comes within 2 s of this time.
	apihelpers.FindCRDCondition(crd, apiextensionsv1.Established).LastTransitionTime.Time = crd.CreationTimestamp.Add(-time.Minute)
	return crds.UpdateStatus(ctx, crd, metav1.UpdateOptions{})
}

// awaitWatchCache spares the first informer a 429, and the second that it would then wait.
func awaitWatchCache(ctx context.Context, api crdclient.ApiextensionsV1Interface, crd *apiextensionsv1.CustomResourceDefinition) error {
	for _, v := range crd.Spec.Versions {
		if !v.Served {
			continue
		}
		err := retry.OnError(ctx, wait.Backoff{Duration: 2 * time.Millisecond, Factor: 1.2, Cap: 100 * time.Millisecond, Steps: 600}, apierrors.IsTooManyRequests, func() error {
			return api.RESTClient().Get().AbsPath("/apis", crd.Spec.Group, v.Name, crd.Spec.Names.Plural).
				Param("resourceVersion", "0").MaxRetries(0).Do(ctx).Error()
		})
		if err != nil {
			return err
		}
	}
	return nil
}
