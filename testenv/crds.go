package testenv

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/testenv/internal/crds"
)

// InstallCRDs installs or upgrades CRDs as Options.CRDs are at the start, and returns once
// their objects can be created and watched without delay. The options say what an
// upgrade may destroy. The results are those of [crdinstall.Installer.Apply].
func (s *Server) InstallCRDs(ctx context.Context, m *Manifests, opts crdinstall.Options) ([]crdinstall.Result, error) {
	set, err := s.loadCRDs(m)
	if err != nil {
		return nil, err
	}
	return s.installCRDs(ctx, set, opts)
}

func (s *Server) loadCRDs(m *Manifests) (*crdinstall.Set, error) {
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
	return s.redirectConversions(m, set)
}

// redirectConversions returns set with its conversion webhooks pointed at the
// gateway. This cannot wait until the CRDs are installed: nothing shows when a
// server has taken up a change of the conversion.
func (s *Server) redirectConversions(m *Manifests, set *crdinstall.Set) (*crdinstall.Set, error) {
	docs, _ := m.read() // crdinstall has judged the files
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

func (s *Server) installCRDs(ctx context.Context, set *crdinstall.Set, opts crdinstall.Options) ([]crdinstall.Result, error) {
	// Under its own field manager, the operator's installer would take a redirected
	// conversion webhook for its own, and remove it.
	opts.FieldManager = cmp.Or(opts.FieldManager, "testenv")
	installer, err := crdinstall.New(s.config, opts)
	if err != nil {
		return nil, err
	}
	results, err := installer.Apply(ctx, set)
	if err != nil {
		return results, err
	}
	return results, crds.AwaitReady(ctx, s.config)
}
