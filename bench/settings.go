package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// row is one selectable part of the table.
type row struct {
	name     string
	measure  func(context.Context, settings) ([]line, error)
	binaries bool // it needs KUBEBUILDER_ASSETS
}

func allRows() []row {
	return []row{
		{"quiet", func(ctx context.Context, s settings) ([]line, error) { return measureLife(ctx, s, false) }, true},
		{"contended", func(ctx context.Context, s settings) ([]line, error) { return measureLife(ctx, s, true) }, true},
		{"scale", measureScale, true},
		{"shards", measureShards, true},
		{"hold", measureHold, true},
		{"idle", measureIdle, true},
		{"children", measureChildren, true},
		{"children-heap", measureChildrenHeap, true},
		{"children-scale", measureChildrenScale, true},
		{"dispatch", measureDispatch, false},
		{"referrers", measureReferrers, false},
		{"crds", measureCRDs, true},
		{"start", measureStart, true},
		{"workloads", measureWorkloads, true},
	}
}

type settings struct {
	rows                               []row
	repeats, scaleRepeats              int
	objects, manyObjects, workers      int
	owners, manyOwners                 int
	childrenRepeats                    int
	statefulSets                       int
	shardedObjects                     int
	references, manyReferences         int
	operations, batches                int
	hook                               time.Duration
	crdSets                            []string
	corpus, kubectl                    string
	cpuProfile, heapProfile, startOnce string
}

func parseSettings(args []string, usage io.Writer) (settings, error) {
	var s settings
	var names []string
	for _, r := range allRows() {
		names = append(names, r.name)
	}
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(usage)
	rows := flags.String("rows", strings.Join(names, ","), "the rows to measure")
	sets := flags.String("crd-sets", "prometheus-operator/v0.93.0,fsm/v1.5.1", "the folders of $CRD_CORPUS to install")
	flags.IntVar(&s.repeats, "repeats", 3, "runs of each side in quiet, contended, hold, crds, start and workloads")
	flags.IntVar(&s.scaleRepeats, "scale-repeats", 2, "runs of each size in scale")
	flags.IntVar(&s.batches, "batches", 15, "batches of each side in idle, dispatch and referrers")
	flags.IntVar(&s.operations, "operations", 100_000, "reconciles, events or look-ups in a batch")
	flags.IntVar(&s.objects, "objects", 1000, "objects in a run")
	flags.IntVar(&s.manyObjects, "many-objects", 10_000, "objects in the large run of scale")
	flags.IntVar(&s.owners, "owners", 1000, "owners in a run of the children rows")
	flags.IntVar(&s.manyOwners, "many-owners", 10_000, "owners in the large run of children-scale")
	flags.IntVar(&s.childrenRepeats, "children-repeats", 1, "runs of each side in children")
	flags.IntVar(&s.shardedObjects, "sharded-objects", 9000, "objects that the shards divide")
	flags.IntVar(&s.statefulSets, "statefulsets", 100, "StatefulSets in a run of workloads; its large run has ten times as many")
	flags.IntVar(&s.workers, "workers", 8, "workers of each controller")
	flags.DurationVar(&s.hook, "hook", 20*time.Millisecond, "how long the hook takes")
	flags.IntVar(&s.references, "references", 1000, "references in the small tracker")
	flags.IntVar(&s.manyReferences, "many-references", 100_000, "references in the large tracker")
	flags.StringVar(&s.cpuProfile, "cpuprofile", "", "write a CPU profile to this `file`")
	flags.StringVar(&s.heapProfile, "heapprofile", "", "write to this `file` what is on the heap after the last large run of scale")
	flags.StringVar(&s.startOnce, "start-once", "", "only time one start of the `server`, embedded, everything or binaries; the start row runs this")
	if err := flags.Parse(args); err != nil {
		return s, err
	}
	switch {
	case flags.NArg() > 0:
		return s, fmt.Errorf("unexpected argument %q; choose rows with -rows", flags.Arg(0))
	case min(s.repeats, s.scaleRepeats, s.batches, s.operations, s.objects, s.manyObjects, s.owners, s.manyOwners, s.childrenRepeats, s.shardedObjects, s.statefulSets, s.workers) < 1 || s.hook < 0:
		return s, errors.New("sizes and repeats must be positive, and -hook not negative")
	case min(s.references, s.manyReferences) < 2:
		return s, errors.New("a tracker needs at least 2 references")
	case s.startOnce != "":
		return s, nil
	}
	s.crdSets = strings.Split(*sets, ",")
	for name := range strings.SplitSeq(*rows, ",") {
		i := slices.Index(names, name)
		if i < 0 {
			return s, fmt.Errorf("there is no row %q; choose from %s", name, strings.Join(names, ", "))
		}
		s.rows = append(s.rows, allRows()[i])
	}
	err := s.findInputs()
	return s, err
}

// findInputs fails now, rather than minutes into the run.
func (s *settings) findInputs() error {
	assets := os.Getenv("KUBEBUILDER_ASSETS")
	if assets == "" && slices.ContainsFunc(s.rows, func(r row) bool { return r.binaries }) {
		return errors.New("set KUBEBUILDER_ASSETS to a folder that holds kube-apiserver and etcd")
	}
	if !slices.ContainsFunc(s.rows, func(r row) bool { return r.name == "crds" }) {
		return nil
	}
	s.corpus = os.Getenv("CRD_CORPUS")
	for _, set := range s.crdSets {
		if info, err := os.Stat(filepath.Join(s.corpus, set)); s.corpus == "" || err != nil || !info.IsDir() {
			return fmt.Errorf("set CRD_CORPUS to a folder that holds the folder %s, or leave crds out of -rows", set)
		}
	}
	var err error
	if s.kubectl, err = exec.LookPath(filepath.Join(assets, "kubectl")); err != nil {
		if s.kubectl, err = exec.LookPath("kubectl"); err != nil {
			return fmt.Errorf("put kubectl in KUBEBUILDER_ASSETS or on PATH: %w", err)
		}
	}
	return nil
}
