package testfixture

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
	"github.com/reconcilekit/reconcilekit/testenv"
)

// Deny refuses each patch as a webhook can: with any code, and with details
// that name the object itself. The Env's counter does not see such a patch.
func Deny(code int32, message string) Transport {
	return func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.Method != http.MethodPatch {
			return next.RoundTrip(r)
		}
		req, reply := apirequest.Parse(r), httptest.NewRecorder()
		reply.Header().Set("Content-Type", "application/json")
		reply.WriteHeader(int(code))
		err := json.NewEncoder(reply).Encode(metav1.Status{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
			Status:   metav1.StatusFailure, Code: code,
			Message: `admission webhook "deny.example.com" denied the request: ` + message,
			Details: &metav1.StatusDetails{Group: req.Group, Kind: req.Resource, Name: req.Name},
		})
		return reply.Result(), err
	}
}

// Refuse is [Deny] by a real webhook, for the updates of e's Widgets or of their subresource.
func (e *Env) Refuse(srv *testenv.Server, subresource string, code int32, message string) {
	e.T.Helper()
	testenv.Admit(e.T, srv, &Widget{ObjectMeta: metav1.ObjectMeta{Namespace: e.Namespace}}, func(w *Widget) error {
		return &apierrors.StatusError{ErrStatus: metav1.Status{
			Code: code, Message: message,
			Details: &metav1.StatusDetails{Group: GroupVersion().Group, Kind: "widgets", Name: w.Name},
		}}
	}, testenv.AdmitOptions{Operations: []admissionv1.OperationType{admissionv1.Update}, Subresource: subresource})
}
