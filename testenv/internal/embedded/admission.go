package embedded

import (
	"fmt"
	"net/url"
)

// noServices fails a conversion webhook that is given as a Service, rather
// than sending a cluster-internal name to the machine's resolver.
type noServices struct{}

func (noServices) ResolveEndpoint(namespace, name string, _ int32) (*url.URL, error) {
	return nil, fmt.Errorf("nothing runs behind service %s/%s in testenv; give the webhook a loopback URL", namespace, name)
}
