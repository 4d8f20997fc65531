package crdinstall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Apply brings the cluster's CRDs to the manifests of set, and returns once
// each served version is in discovery. It checks the whole set first, and if
// one CRD is refused it writes none.
//
// There is a result for each CRD, in the order of [Set.Names], also beside an
// error, which joins theirs. After any failure it is safe to call Apply again.
func (in *Installer) Apply(ctx context.Context, set *Set) ([]Result, error) {
	if err := set.usable(); err != nil {
		return nil, err
	}
	r := in.newRun(set)
	plans := make([]*plan, len(set.crds))
	check := func(i int) (Result, error) {
		err := untilCurrent(ctx, func() (err error) {
			plans[i], err = r.prepare(ctx, set.crds[i])
			return err
		})
		if plans[i] == nil {
			return Result{}, err
		}
		return plans[i].result(), err
	}
	return r.twoPhases(ctx, check, func(i int, _ Result) (Result, error) { return r.converge(ctx, plans[i]) })
}

// prepare reads the live CRD, makes a plan and checks it, without a write.
func (r *run) prepare(ctx context.Context, m *manifest) (*plan, error) {
	live, err := r.client.getCRD(ctx, m.name)
	if err != nil {
		return nil, err
	}
	p := newPlan(m, live, r.opts)
	if p.action == Unchanged || p.action == Yielded {
		return p, nil
	}
	if p.action == Created || !equal(live.Spec["names"], p.spec["names"]) {
		if err := r.checkNames(ctx, m); err != nil {
			return p, err
		}
	}
	if err := r.dryRun(ctx, p); err != nil || p.action == Created || p.action == Unchanged {
		return p, err
	}
	err = r.inspect(ctx, p)
	if p.action == Migrated && !r.opts.Migrate {
		err = errors.Join(fmt.Errorf("%w: %s lacks %s, which is in status.storedVersions; keep the version, or rewrite the objects as %s with Migrate (--migrate)",
			ErrStoredVersion, m.origin, strings.Join(p.dropped, " and "), p.spec.storage()), err)
	}
	return p, err
}

// dryRun has the server judge the plan. Of a migration it can judge only the
// bridge, which holds all that the last step does.
func (r *run) dryRun(ctx context.Context, p *plan) error {
	sent := p.spec
	if p.action == Migrated {
		sent = p.bridge()
	}
	req := p.write(sent)
	req.params["dryRun"] = metav1.DryRunAll
	got, err := send[liveCRD](ctx, r.client, req)
	switch {
	case p.live.terminating() && apierrors.IsAlreadyExists(err):
		return nil // validation comes first, and has passed
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err), apierrors.IsRequestEntityTooLargeError(err):
		return p.manifest.origin.errorf("the API server rejects it: %w; correct the manifest", err)
	case err != nil:
		return fmt.Errorf("dry run: %w", staleIfRaced(err))
	}
	// Strict validation does not look inside items and additionalProperties.
	differences("spec", object(sent), object(got.Spec), func(path string, _, kept any) bool {
		if kept == nil {
			err = p.manifest.origin.errorf("the API server would drop %s; correct its spelling, or use a server that knows it", path)
		}
		return err == nil
	})
	// Admission may turn the manifest into just what is there.
	if live := p.live; p.action == Updated &&
		equal(outline(got.Labels, got.Annotations, got.Finalizers, got.Spec), outline(live.Labels, live.Annotations, live.Finalizers, live.Spec)) {
		p.action, p.changes = Unchanged, nil
	}
	return err
}

// write is the request that gives the CRD the plan's metadata and the spec s.
// It replaces the spec whole, as server-side apply would leave the fields that
// only another manager has set.
func (p *plan) write(s spec) *request {
	req := &request{method: http.MethodPost, path: crdPath, body: p.body(s), params: map[string]string{"fieldValidation": metav1.FieldValidationStrict}}
	if p.action != Created {
		req.method, req.path = http.MethodPut, crdPath+"/"+p.manifest.name
	}
	return req
}

// converge carries out p, and plans again from the live CRD after each step
// that is not the last, and after each lost race. So a call that follows a
// crash takes the same path.
func (r *run) converge(ctx context.Context, p *plan) (Result, error) {
	m, result, wrote := p.manifest, p.result(), false
	err := untilCurrent(ctx, func() (err error) {
		defer func() { p = nil }()
		if p == nil {
			if p, err = r.prepare(ctx, m); err != nil {
				return err
			}
			if !wrote || p.action == Yielded {
				result = p.result()
			}
		}
		return r.step(ctx, p, func(req *request) (*liveCRD, error) {
			live, err := send[liveCRD](ctx, r.client, req)
			wrote = wrote || err == nil || req.unsure
			if err != nil {
				return nil, fmt.Errorf("write: %w", staleIfRaced(err))
			}
			return live, nil
		})
	})
	return result, err
}

// step makes the plan's next move. It returns errStale if more are to come.
func (r *run) step(ctx context.Context, p *plan, write func(*request) (*liveCRD, error)) error {
	switch {
	case p.action == Unchanged || p.action == Yielded:
		return r.awaitServed(ctx, p.live)
	case p.live.terminating():
		return cmp.Or(r.awaitGone(ctx, p.live, false), errStale)
	case len(p.serveFirst) > 0:
		live, err := write(&request{method: http.MethodPut, path: crdPath + "/" + p.manifest.name, body: object{
			"apiVersion": crdAPIVersion, "kind": crdKind, "metadata": p.live.ObjectMeta, "spec": p.live.Spec.serving(p.serveFirst...),
		}})
		if err != nil {
			return err
		}
		return cmp.Or(r.awaitServed(ctx, live), errStale)
	case p.action == Migrated:
		return cmp.Or(r.migrate(ctx, p, write), errStale)
	}
	live, err := write(p.write(p.spec))
	if err != nil {
		return err
	}
	if p.action == Updated && live.Generation != p.live.Generation {
		// Discovery does not show a schema. The server's cache, which feeds its
		// request handler, is the nearest thing that can be waited for.
		_, err := send[struct{}](ctx, r.client, &request{path: crdPath + "/" + live.Name, params: map[string]string{"resourceVersion": live.ResourceVersion}})
		if err != nil {
			return fmt.Errorf("read back: %w", staleIfRaced(err))
		}
	}
	return r.awaitServed(ctx, live)
}
