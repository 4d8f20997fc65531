package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/discovery"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/testenv"
)

// crdRun installs files on a new server, and applies them again.
type crdRun struct {
	kubectl string // empty for crdinstall
	files   []string
}

type crdResult struct {
	install, again time.Duration
	writes         int // of crdinstall's second apply, dry runs included
}

func measureCRDs(ctx context.Context, s settings) ([]line, error) {
	var lines []line
	for _, set := range s.crdSets {
		files, err := filepath.Glob(filepath.Join(s.corpus, set, "*.yaml"))
		if err != nil || len(files) == 0 {
			return lines, errors.Join(fmt.Errorf("%s has no .yaml file", set), err)
		}
		results, err := alternate(ctx, []crdRun{{"", files}, {s.kubectl, files}}, s.repeats, func(r crdRun, warmUp bool) (crdResult, error) {
			if warmUp { // the server is new each time, so only the client can warm up
				r.files = r.files[:1]
			}
			return r.run(ctx)
		})
		if err != nil {
			return lines, fmt.Errorf("%s: %w", set, err)
		}
		compare := func(measure, beside string, figure func(crdResult) float64, t target) line {
			return line{set, measure, sampleOf(results[0], figure), beside, sampleOf(results[1], figure), t}
		}
		lines = append(lines,
			compare("install until served, s", "kubectl, then polling", func(r crdResult) float64 { return r.install.Seconds() }, atMostTimes(1)),
			compare("apply again, s", "kubectl", func(r crdResult) float64 { return r.again.Seconds() }, atMostTimes(0.25)),
			line{set, "apply again, writes", sampleOf(results[0], func(r crdResult) float64 { return float64(r.writes) }), "", nil, exactly(0)})
	}
	return lines, nil
}

func (r crdRun) run(ctx context.Context) (result crdResult, err error) {
	want, err := servedResources(r.files)
	if err != nil {
		return result, err
	}
	srv, err := testenv.Start(ctx, testenv.Options{Controllers: testenv.NoControllers})
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, srv.Stop()) }()
	home, err := os.MkdirTemp("", "bench-kubectl-")
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(home)) }()
	if err := os.WriteFile(filepath.Join(home, "config"), srv.Kubeconfig(), 0o600); err != nil {
		return result, err
	}
	server, err := discovery.NewDiscoveryClientForConfig(srv.Config())
	if err != nil {
		return result, err
	}

	cfg, counter := testenv.Count(srv.Config())
	name, apply := "kubectl", func() error { return r.runKubectl(ctx, home) }
	if r.kubectl == "" {
		name, apply = "crdinstall", func() error {
			set, err := crdinstall.LoadPaths(r.files...)
			if err != nil {
				return err
			}
			return install(ctx, cfg, set)
		}
	}
	result.install, err = timed(func() error {
		if err := apply(); err != nil || r.kubectl == "" {
			return err
		}
		return wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, patience, true, func(context.Context) (bool, error) { return want.strike(server) })
	})
	if err != nil {
		return result, err
	}
	if served, err := want.strike(server); !served {
		return result, errors.Join(fmt.Errorf("%s returned before %v was served", name, want), err)
	}

	// This one is discarded: the server is still busy with the new CRDs.
	counter.Reset()
	if err := apply(); err != nil {
		return result, err
	}
	result.again, err = timed(apply)
	for _, request := range counter.Requests() {
		if !slices.Contains([]string{"get", "list", "watch"}, request.Verb) {
			result.writes++
		}
	}
	log.Printf("  %s, %d files: served in %.2f s, again in %.2f s", name, len(r.files), result.install.Seconds(), result.again.Seconds())
	return result, err
}

func timed(f func() error) (time.Duration, error) {
	started := time.Now()
	err := f()
	return time.Since(started), err
}

func (r crdRun) runKubectl(ctx context.Context, home string) error {
	args := []string{"--kubeconfig", filepath.Join(home, "config"), "--cache-dir", filepath.Join(home, "cache"), "apply", "--server-side"}
	for _, file := range r.files {
		args = append(args, "-f", file)
	}
	if out, err := exec.CommandContext(ctx, r.kubectl, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("kubectl apply: %w: %s", err, out)
	}
	return nil
}

// resources holds plural names by group and version.
type resources map[string][]string

// servedResources reads the files without crdinstall, whose result it checks.
func servedResources(files []string) (resources, error) {
	want := resources{}
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		for decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(data), 4096); ; {
			var crd apiextensionsv1.CustomResourceDefinition
			if err := decoder.Decode(&crd); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return nil, fmt.Errorf("%s: %w", file, err)
			}
			for _, v := range crd.Spec.Versions {
				if gv := crd.Spec.Group + "/" + v.Name; v.Served {
					want[gv] = append(want[gv], crd.Spec.Names.Plural)
				}
			}
		}
	}
	return want, nil
}

// strike removes what discovery shows, and reports whether that was all.
func (want resources) strike(server discovery.DiscoveryInterface) (bool, error) {
	for gv, plurals := range want {
		list, err := server.ServerResourcesForGroupVersion(gv)
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return false, err
		}
		want[gv] = slices.DeleteFunc(plurals, func(plural string) bool {
			return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == plural })
		})
		if len(want[gv]) == 0 {
			delete(want, gv)
		}
	}
	return len(want) == 0, nil
}
