package testfixture

import (
	"net/http"

	"k8s.io/client-go/rest"
)

// Transport can stand between the code under test and the server.
type Transport func(r *http.Request, next http.RoundTripper) (*http.Response, error)

// Intercept sends the requests of cfg's later clients through transport.
func Intercept(cfg *rest.Config, transport Transport) {
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return intercepted{transport, next} })
}

type intercepted struct {
	transport Transport
	next      http.RoundTripper
}

func (i intercepted) RoundTrip(r *http.Request) (*http.Response, error) {
	return i.transport(r, i.next)
}
