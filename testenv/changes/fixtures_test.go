package changes_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"

	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/changes"
	"github.com/reconcilekit/reconcilekit/testenv/faults"
)

// asProgram is the argument that makes the test binary an operator, with the traits that follow.
const asProgram = "as-program"

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == asProgram {
		fmt.Println(runAsProgram(os.Args[2:]))
		os.Exit(1)
	}
	ctrl.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	_ = flag.Set("test.parallel", "4") // The tests mostly wait.
	m.Run()
}

func runAsProgram(args []string) error {
	ctrl.SetLogger(zap.New())
	cfg, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	cfg.QPS = -1
	var traits []trait
	for _, arg := range args {
		traits = append(traits, trait(arg))
	}
	return operatorWith(traits...)(context.Background(), cfg)
}

func programWith(traits ...trait) changes.Operator {
	args := []string{asProgram}
	for _, t := range traits {
		args = append(args, string(t))
	}
	return faults.Program(os.Args[0], args...)
}

type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Image    string            `json:"image"`
		Password string            `json:"password"`
		Expose   bool              `json:"expose,omitempty"`
		Note     string            `json:"note,omitempty"`
		Labels   map[string]string `json:"labels,omitempty"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64 `json:"observedGeneration,omitempty"`
		Turns              int64 `json:"turns,omitempty"`
	} `json:"status"`
}

func (w *Widget) DeepCopyObject() runtime.Object { return w.copy() }

func (w *Widget) copy() *Widget {
	out := *w
	w.DeepCopyInto(&out.ObjectMeta)
	out.Spec.Labels = maps.Clone(w.Spec.Labels)
	return &out
}

type WidgetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Widget `json:"items"`
}

func (l *WidgetList) DeepCopyObject() runtime.Object {
	out := *l
	out.Items = nil
	for _, w := range l.Items {
		out.Items = append(out.Items, *w.copy())
	}
	return &out
}

func newScheme() *runtime.Scheme {
	s, gv := runtime.NewScheme(), schema.GroupVersion{Group: "example.com", Version: "v1"}
	s.AddKnownTypes(gv, &Widget{}, &WidgetList{})
	metav1.AddToGroupVersion(s, gv)
	utilruntime.Must(clientgoscheme.AddToScheme(s))
	return s
}

func ownerLabels(w *Widget) map[string]string {
	return map[string]string{"namespace": w.Namespace, "widget": w.Name}
}

// byName wakes the Widget that a child's labels name.
func byName() handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, child client.Object) []ctrl.Request {
		return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: child.GetLabels()["namespace"], Name: child.GetLabels()["widget"]}}}
	})
}

func samples(t *testing.T) []client.Object { return faults.Samples(t, "testdata/config/samples") }

// quick shortens the waits, which these operators do not need.
func quick() changes.Options {
	return changes.Options{
		Server: testenv.Options{Scheme: newScheme(), CRDs: testenv.Paths("testdata/config/crd"), Controllers: testenv.GarbageCollection},
		Quiet:  50 * time.Millisecond, Patience: 300 * time.Millisecond, Parallel: 3,
	}
}

func only(pattern string) func(string) bool {
	return func(change string) bool { return !regexp.MustCompile(pattern).MatchString(change) }
}

func textOf(findings []changes.Finding) string {
	var lines []string
	for _, f := range findings {
		lines = append(lines, f.Change+" "+f.String())
	}
	return strings.Join(lines, "\n")
}

// requireOne wants a single finding, whose change and text have each of the parts.
func requireOne(t *testing.T, report changes.Report, parts ...string) {
	t.Helper()
	require.Len(t, report.Findings, 1, textOf(report.Findings))
	for _, part := range parts {
		require.Contains(t, textOf(report.Findings), part)
	}
	require.NotContains(t, fmt.Sprintf("%#v", report), "sesame")
}
