package embedded

import (
	"context"
	"fmt"
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
)

// namespaceAdmission refuses to create an object in a namespace that does not
// exist, as a cluster does.
type namespaceAdmission struct{ store rest.Getter }

func (*namespaceAdmission) Handles(op admission.Operation) bool { return op == admission.Create }

func (n *namespaceAdmission) Validate(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	if a.GetOperation() != admission.Create || a.GetNamespace() == "" || a.GetResource().GroupResource().String() == "namespaces" {
		return nil
	}
	_, err := n.store.Get(request.WithNamespace(ctx, ""), a.GetNamespace(), &metav1.GetOptions{})
	return err
}

// noServices fails a conversion webhook that is given as a Service, rather
// than sending a cluster-internal name to the machine's resolver.
type noServices struct{}

func (noServices) ResolveEndpoint(namespace, name string, _ int32) (*url.URL, error) {
	return nil, fmt.Errorf("nothing runs behind service %s/%s in testenv; give the webhook a loopback URL", namespace, name)
}
