package changes

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/runner"
)

func TestOnlyARefusalThatTheOperatorDoesNotGetPastCounts(t *testing.T) {
	failures := map[string]*metav1.Status{
		"invalid":     {Code: http.StatusUnprocessableEntity, Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Field: "spec.selector"}}}},
		"failed-test": {Code: http.StatusUnprocessableEntity},
		"conflict":    {Code: http.StatusConflict, Reason: metav1.StatusReasonConflict},
		"exists":      {Code: http.StatusConflict, Reason: metav1.StatusReasonAlreadyExists},
		"absent":      {Code: http.StatusNotFound},
		"broken":      {Code: http.StatusInternalServerError},
	}
	for script, want := range map[string]int{
		"update:invalid":                                  1,
		"update:invalid delete: create:":                  0,
		"update:invalid status:":                          1,
		"update:invalid dry:":                             1,
		"dry:invalid dry:":                                0,
		"patch:failed-test":                               0,
		"update:conflict update:conflict":                 0,
		"update:conflict update:conflict update:conflict": 1,
		"create:exists create:exists create:exists":       0,
		"delete:absent delete:absent delete:absent":       0,
		"create:absent create:absent create:absent":       1,

		// A cache that lags behind the operator's own write makes it try again, until it sees that write.
		"update: update:conflict update:conflict update:conflict":      0,
		"patch: patch:failed-test patch:failed-test patch:failed-test": 0,
		"status: update:conflict update:conflict update:conflict":      1,
		"dry: update:conflict update:conflict update:conflict":         1,
		"update: update:broken update:broken update:broken":            1,
		"update: update:invalid":                                       1,
	} {
		r := refusals{latest: map[target]refusal{}}
		for write := range strings.FieldsSeq(script) {
			verb, failure, _ := strings.Cut(write, ":")
			req := apirequest.Request{Verb: verb, Resource: "deployments", Name: "a", DryRun: verb == "dry"}
			if verb == "status" {
				req.Subresource = verb
			}
			r.note(runner.Write{Request: req, Failure: failures[failure]})
		}
		require.Len(t, r.take(nil), want, script)
		require.Empty(t, r.take(nil))
	}
}
