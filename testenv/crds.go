package testenv

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/testenv/internal/crds"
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
	// Under its own field manager, the operator's installer would take a redirected
	// conversion webhook for its own, and remove it.
	installer, err := crdinstall.New(s.config, crdinstall.Options{FieldManager: "testenv"})
	if err != nil {
		return err
	}
	if _, err := installer.Apply(ctx, set); err != nil {
		return err
	}
	return crds.AwaitReady(ctx, s.config)
}
