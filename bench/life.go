package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"runtime/pprof"
	"time"
)

// warmUpObjects is enough to open connections and fill the server's lazy caches.
const warmUpObjects = 100

// lifeRun is one run of objects from create to Ready to deleted.
type lifeRun struct {
	who              contender
	objects, workers int
	hook             time.Duration
	contended        bool
	heapProfile      string
}

type lifeResult struct {
	objects                             int
	toReady, toGone                     time.Duration
	writes, reads, duplicates           int
	heapAtStart, heapAtReady, heapAtEnd int64
}

func (l lifeRun) run(ctx context.Context, c *cluster, warmUp bool) (lifeResult, error) {
	if warmUp {
		l.objects = min(l.objects, warmUpObjects)
	}
	w := &world{delay: l.hook, objects: make([]external, l.objects)}
	if l.contended {
		w.rival = c.user
	}
	o, err := startOperator(ctx, c, l.who, w, l.workers)
	if err != nil {
		return lifeResult{}, fmt.Errorf("start %s: %w", l.who.name, err)
	}
	r, err := l.observe(ctx, c, o)
	if err = errors.Join(err, o.stop()); err != nil {
		return r, fmt.Errorf("%s: %w", l.who.name, err)
	}
	var incomplete int
	if r.duplicates, incomplete = w.audit(); incomplete > 0 {
		return r, fmt.Errorf("%s skipped a hook for %d objects", l.who.name, incomplete)
	}
	log.Printf("  %s, %d objects: Ready in %.2f s, gone in %.2f s", l.who.name, l.objects, r.toReady.Seconds(), r.toGone.Seconds())
	return r, nil
}

func (l lifeRun) observe(ctx context.Context, c *cluster, o *operator) (r lifeResult, err error) {
	rest := func(objects int) (int64, error) {
		err := o.settle(ctx, objects)
		writes, reads := o.drain()
		r.writes, r.reads = r.writes+writes, r.reads+reads
		return liveHeap(), err
	}
	r.objects, r.heapAtStart = l.objects, liveHeap()
	if r.toReady, err = c.createAll(ctx, o.namespace, l.objects); err != nil {
		return r, err
	}
	if r.heapAtReady, err = rest(l.objects); err != nil {
		return r, err
	}
	if r.toGone, err = c.deleteAll(ctx, o.namespace, l.objects); err != nil {
		return r, err
	}
	if r.heapAtEnd, err = rest(0); err != nil || l.heapProfile == "" {
		return r, err
	}
	var profile bytes.Buffer
	if err := pprof.WriteHeapProfile(&profile); err != nil {
		return r, err
	}
	return r, os.WriteFile(l.heapProfile, profile.Bytes(), 0o644)
}

func runLives(ctx context.Context, lives []lifeRun, repeats int) (results [][]lifeResult, err error) {
	err = withCluster(ctx, func(c *cluster) (err error) {
		results, err = alternate(ctx, lives, repeats, func(l lifeRun, warmUp bool) (lifeResult, error) { return l.run(ctx, c, warmUp) })
		return err
	})
	return results, err
}

func measureLife(ctx context.Context, s settings, contended bool) ([]line, error) {
	var lives []lifeRun
	for _, who := range []contender{kit(), floor(), careful(), flux()} {
		lives = append(lives, lifeRun{who: who, objects: s.objects, workers: s.workers, hook: s.hook, contended: contended})
	}
	results, err := runLives(ctx, lives, s.repeats)
	if err != nil {
		return nil, err
	}
	work := fmt.Sprintf("%d objects, quiet", s.objects)
	if contended {
		work = fmt.Sprintf("%d objects, contended", s.objects)
	}
	var lines []line
	add := func(measure string, figure func(lifeResult) float64, floor, careful, flux target) {
		for i, t := range []target{floor, careful, flux} {
			lines = append(lines, line{work, measure, sampleOf(results[0], figure), lives[i+1].who.name, sampleOf(results[i+1], figure), t})
		}
	}
	var none target
	add("time to Ready, s", func(r lifeResult) float64 { return r.toReady.Seconds() }, atMostTimes(1.1), none, atMostTimes(0.75))
	add("time to deleted, s", func(r lifeResult) float64 { return r.toGone.Seconds() }, none, none, none)
	add("writes per object", func(r lifeResult) float64 { return per(r.writes, r.objects) }, exactly(3), none, none)
	add("live reads", func(r lifeResult) float64 { return float64(r.reads) }, exactly(0), none, none)
	add("duplicate creates", func(r lifeResult) float64 { return float64(r.duplicates) }, exactly(0), none, none)
	return lines, nil
}

func measureScale(ctx context.Context, s settings) ([]line, error) {
	results, err := runLives(ctx, []lifeRun{
		{who: kit(), objects: s.manyObjects, workers: s.workers, hook: s.hook, heapProfile: s.heapProfile},
		{who: kit(), objects: s.objects, workers: s.workers, hook: s.hook},
	}, s.scaleRepeats)
	if err != nil {
		return nil, err
	}
	many, few := results[0], results[1]
	work := fmt.Sprintf("%d objects, quiet", s.manyObjects)
	compare := func(measure string, figure func(lifeResult) float64, t target) line {
		return line{work, measure, sampleOf(many, figure), fmt.Sprintf("%d objects", s.objects), sampleOf(few, figure), t}
	}
	const mib = 1 << 20
	return []line{
		compare("time per object to Ready and deleted, ms", func(r lifeResult) float64 { return per(r.toReady+r.toGone, r.objects) / 1e6 }, atMostTimes(1.2)),
		compare("heap per Ready object, bytes", func(r lifeResult) float64 { return per(r.heapAtReady-r.heapAtStart, r.objects) }, atMostTimes(1.2)),
		compare("writes per object", func(r lifeResult) float64 { return per(r.writes, r.objects) }, exactly(3)),
		{work, "heap after deletion, MiB", sampleOf(many, func(r lifeResult) float64 { return per(r.heapAtEnd, mib) }),
			"its start", sampleOf(many, func(r lifeResult) float64 { return per(r.heapAtStart, mib) }), atMostTimes(1.1)},
	}, nil
}
