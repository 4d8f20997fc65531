package apierror_test

import (
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconcilekit/reconcilekit/internal/apierror"
)

func TestOnlyAReadShowsWhatARefusalMeans(t *testing.T) {
	widgets := schema.GroupResource{Resource: "widgets"}
	notFound, conflict := apierrors.NewNotFound(widgets, "w"), apierrors.NewConflict(widgets, "w", errors.New("denied"))
	notServed := apierrors.NewGenericServerResponse(http.StatusNotFound, "get", widgets, "w", "404 page not found", 0, true)
	forbidden := apierrors.NewForbidden(widgets, "w", errors.New("no rights"))
	basis := &metav1.ObjectMeta{UID: "a", ResourceVersion: "1"}
	changed := &metav1.ObjectMeta{UID: "a", ResourceVersion: "2"}
	verdicts := []error{apierror.ErrGone, apierror.ErrReplaced, apierror.ErrNotServed, apierror.ErrRaced}

	for name, c := range map[string]struct {
		write, read error
		live        *metav1.ObjectMeta
		want        error // nil for the server's own refusal
	}{
		"404, and gone":            {write: notFound, read: notFound, want: apierror.ErrGone},
		"409, and gone":            {write: conflict, read: notFound, want: apierror.ErrGone},
		"404, and not served":      {write: notFound, read: notServed, want: apierror.ErrNotServed},
		"404, and replaced":        {write: notFound, live: &metav1.ObjectMeta{UID: "b"}, want: apierror.ErrReplaced},
		"409, and changed":         {write: conflict, live: changed, want: apierror.ErrRaced},
		"404, and changed":         {write: notFound, live: changed},
		"404, and unchanged":       {write: notFound, live: basis},
		"409, and unchanged":       {write: conflict, live: basis},
		"404, and the read fails":  {write: notFound, read: forbidden},
		"403, which needs no read": {write: forbidden, read: notFound},
	} {
		_, err := apierror.Explain(c.write, basis, func() (*metav1.ObjectMeta, error) { return c.live, c.read })
		for _, verdict := range verdicts {
			require.Equal(t, errors.Is(verdict, c.want), errors.Is(err, verdict), "%s: %v", name, err)
		}
		require.Equal(t, errors.Is(c.want, apierror.ErrGone), apierrors.IsNotFound(err), name)
		if c.want == nil {
			require.ErrorContains(t, err, c.write.Error(), name)
		}
	}
}
