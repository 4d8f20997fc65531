package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// sampled is how many owners are enough for a count of requests.
const sampled = 50

// childrenRun is the life of the children of many owners, on a server of its own.
type childrenRun struct {
	who             childWriter
	owners, workers int
	payload         int // bytes in each ConfigMap
	webhook         bool
	// onlyCreate ends the run once the children exist, and prune adds a last step.
	onlyCreate, prune bool
	// idlePasses is how many reconciles at rest are timed.
	idlePasses int
}

type childrenResult struct {
	createTime, restartTime time.Duration
	idle                    cost
	heap                    int64
	// Requests per child.
	create, rest, restart, change, pruned float64
}

func (r childrenRun) run(ctx context.Context, c *cluster) (res childrenResult, err error) {
	if err := errors.Join(appsv1.AddToScheme(c.user.Scheme()), admissionv1.AddToScheme(c.user.Scheme())); err != nil {
		return res, err
	}
	namespace, err := c.newNamespace(ctx)
	if err != nil {
		return res, err
	}
	if r.webhook {
		stop, err := mutateChildren(ctx, c, namespace)
		defer stop()
		if err != nil {
			return res, err
		}
	}
	if err := forOwners(r.owners, namespace, func(t *Thing) error { return c.user.Create(ctx, t) }); err != nil {
		return res, err
	}

	before := liveHeap()
	p, took, err := r.startParent(ctx, c)
	if err != nil {
		return res, err
	}
	res.createTime, res.create = took, p.perChild(r.owners)
	res.heap = liveHeap() - before
	if err := errors.Join(p.stop(), countChildren(ctx, c, namespace, r.owners)); err != nil || r.onlyCreate {
		return res, err
	}

	if p, res.restartTime, err = r.startParent(ctx, c); err != nil {
		return res, err
	}
	defer func() { err = errors.Join(err, p.stop()) }()
	res.restart = p.perChild(r.owners)

	var failure error
	res.idle, err = batch(r.idlePasses, func(i int) {
		_, err := p.Reconcile(ctx, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(newThing(namespace, i%r.owners))})
		failure = cmp.Or(failure, err)
	})
	if err := cmp.Or(err, failure); err != nil {
		return res, err
	}
	res.rest = p.perChild(r.idlePasses)

	n := min(r.owners, sampled)
	setMode := func(mode string) (float64, error) {
		patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"mode":%q}}`, mode))
		if err := forOwners(n, namespace, func(t *Thing) error { return c.user.Patch(ctx, t, patch) }); err != nil {
			return 0, err
		}
		err := p.await(ctx, n)
		return p.perChild(n), err
	}
	if res.change, err = setMode(modeChanged); err != nil || !r.prune {
		return res, err
	}
	res.pruned, err = setMode(modeEmpty)
	return res, errors.Join(err, countChildren(ctx, c, namespace, r.owners-n))
}

// countChildren fails unless there are n children of each kind.
func countChildren(ctx context.Context, c *cluster, namespace string, n int) error {
	for _, kind := range childKinds() {
		gvk, err := c.user.GroupVersionKindFor(kind)
		if err != nil {
			return err
		}
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(gvk)
		if err := c.user.List(ctx, list, client.InNamespace(namespace)); err != nil {
			return err
		}
		if len(list.Items) != n {
			return fmt.Errorf("there are %d of kind %s, not %d", len(list.Items), gvk.Kind, n)
		}
	}
	return nil
}

// runAll has no warm-up, since each run has a new server.
func runAll(ctx context.Context, repeats int, runs ...childrenRun) ([][]childrenResult, error) {
	return alternate(ctx, runs, repeats, func(r childrenRun, warmUp bool) (res childrenResult, err error) {
		if warmUp {
			return res, nil
		}
		err = withCluster(ctx, func(c *cluster) (err error) {
			res, err = r.run(ctx, c)
			return err
		})
		if err != nil {
			return res, fmt.Errorf("%s: %w", r.who.name, err)
		}
		log.Printf("%s, %d owners: created in %s", r.who.name, r.owners, res.createTime.Round(time.Millisecond))
		return res, nil
	})
}

func measureChildren(ctx context.Context, s settings) ([]line, error) {
	const ours, floor, watched, byHand, everyPass, flux = 0, 1, 2, 3, 4, 5
	runs := []childrenRun{
		ours:      {who: kitChildren(), idlePasses: s.operations / 10, prune: true},
		floor:     {who: bareApplies(), onlyCreate: true},
		watched:   {who: watchedApplies(), onlyCreate: true},
		byHand:    {who: createOrUpdate(), idlePasses: s.operations / 10},
		everyPass: {who: applyEveryPass()},
		flux:      {who: fluxSSA()},
	}
	for i := range runs {
		runs[i].owners, runs[i].workers, runs[i].idlePasses = s.owners, s.workers, max(runs[i].idlePasses, sampled)
	}
	results, err := runAll(ctx, s.childrenRepeats, runs...)
	if err != nil {
		return nil, err
	}
	work := fmt.Sprintf("%d owners of 3 children", s.owners)
	var lines []line
	compare := func(measure string, figure func(childrenResult) float64, peer int, t target) {
		lines = append(lines, line{work, measure, sampleOf(results[ours], figure), runs[peer].who.name, sampleOf(results[peer], figure), t})
	}
	for _, count := range requestCounts() {
		if count.measure == prunedMeasure { // no peer prunes by itself
			lines = append(lines, line{work, count.measure, sampleOf(results[ours], count.figure), "", nil, count.target})
			continue
		}
		for _, peer := range []int{byHand, everyPass, flux} {
			compare(count.measure, count.figure, peer, count.target)
		}
	}
	create := func(r childrenResult) float64 { return r.createTime.Seconds() }
	compare("time to create all, s", create, floor, atMostTimes(1.1))
	compare("time to create all, s", create, watched, atMostTimes(1.05))
	compare("time to create all, s", create, flux, atMostTimes(0.6))
	compare("time to create all, s", create, byHand, target{})
	restart := func(r childrenResult) float64 { return r.restartTime.Seconds() }
	compare("time from a restart until all are checked, s", restart, everyPass, atMostTimes(0.15))
	compare("time from a restart until all are checked, s", restart, flux, atMostTimes(0.15))
	compare("time from a restart until all are checked, s", restart, byHand, atMostTimes(1))
	compare("CPU of a reconcile at rest, ns", func(r childrenResult) float64 { return r.idle.cpu() }, byHand, atMostTimes(3))

	mutated := childrenRun{who: kitChildren(), owners: min(s.owners, sampled), workers: s.workers, idlePasses: sampled, webhook: true, prune: true}
	if results, err = runAll(ctx, 1, mutated); err != nil {
		return lines, err
	}
	for _, count := range requestCounts() {
		lines = append(lines, line{fmt.Sprintf("%d owners under a mutating webhook", mutated.owners), count.measure, sampleOf(results[0], count.figure), "", nil, count.target})
	}
	return lines, nil
}

const prunedMeasure = "requests per child that is pruned"

type requestCount struct {
	measure string
	figure  func(childrenResult) float64
	target  target
}

func requestCounts() []requestCount {
	return []requestCount{
		{"requests per child to create it", func(r childrenResult) float64 { return r.create }, exactly(1)},
		{"requests per child at rest", func(r childrenResult) float64 { return r.rest }, exactly(0)},
		{"requests per child after a restart", func(r childrenResult) float64 { return r.restart }, exactly(0)},
		{"requests per child on a change", func(r childrenResult) float64 { return r.change }, exactly(1)},
		{prunedMeasure, func(r childrenResult) float64 { return r.pruned }, exactly(4.0 / 3)}, // three deletions share one read of their owner,
	}
}

func measureChildrenHeap(ctx context.Context, s settings) ([]line, error) {
	ours := childrenRun{who: kitChildren(), owners: s.owners, workers: s.workers, payload: 100_000, onlyCreate: true}
	theirs := ours
	theirs.who = createOrUpdate()
	results, err := runAll(ctx, 1, ours, theirs)
	if err != nil {
		return nil, err
	}
	heap := func(r childrenResult) float64 { return float64(r.heap) / (1 << 20) }
	work := fmt.Sprintf("%d owners, 100 KB in each ConfigMap", s.owners)
	return []line{{work, "heap at rest, MiB", sampleOf(results[0], heap), theirs.who.name, sampleOf(results[1], heap), atMostTimes(0.25)}}, nil
}

func measureChildrenScale(ctx context.Context, s settings) ([]line, error) {
	few := childrenRun{who: kitChildren(), owners: s.owners, workers: s.workers, idlePasses: sampled}
	many := few
	many.owners = s.manyOwners
	results, err := runAll(ctx, 1, many, few)
	if err != nil {
		return nil, err
	}
	compare := func(measure string, total func(childrenResult) int64) line {
		figure := func(run childrenRun) func(childrenResult) float64 {
			return func(r childrenResult) float64 { return per(total(r), run.owners*len(childKinds())) }
		}
		return line{
			fmt.Sprintf("%d owners of 3 children", many.owners), measure, sampleOf(results[0], figure(many)),
			fmt.Sprintf("itself with %d", few.owners), sampleOf(results[1], figure(few)), atMostTimes(1.2),
		}
	}
	return []line{
		compare("time per child to create it, µs", func(r childrenResult) int64 { return r.createTime.Microseconds() }),
		compare("time per child after a restart, µs", func(r childrenResult) int64 { return r.restartTime.Microseconds() }),
		compare("heap per child, bytes", func(r childrenResult) int64 { return r.heap }),
	}, nil
}
