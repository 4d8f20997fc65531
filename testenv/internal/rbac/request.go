package rbac

import (
	"bytes"
	"io"
	"net/http"
	"path"
	"regexp"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
)

// Use is what one request shows of the rights that an operator needs.
type Use struct {
	Access
	// streams is true for a watch in the place of which an informer lists where the server cannot stream.
	streams bool
	// written is the role or binding that the request sends, if any.
	written runtime.Object
	// Created is true if the reply was 201, which an apply or update of a missing object also gets.
	Created bool
	// Forbidden is true if the server refused the request for lack of a right.
	Forbidden bool
}

// UseOf returns what a request shows before its reply. For discovery the Resource is empty.
func UseOf(r *http.Request) Use {
	info := apirequest.Info(r)
	return Use{
		Access:  Access{info.Verb, info.APIGroup, path.Join(info.Resource, info.Subresource), info.Namespace, info.Name},
		streams: info.Verb == "watch" && r.URL.Query().Get("sendInitialEvents") == "true",
		written: written(r, info),
	}
}

func written(r *http.Request, info *request.RequestInfo) runtime.Object {
	if info.APIGroup != rbacv1.GroupName || r.GetBody == nil || r.Method == http.MethodDelete {
		return nil
	}
	body, err := r.GetBody()
	if err != nil {
		return nil
	}
	text, _ := io.ReadAll(body) // from memory
	// A merge patch does not name its kind.
	kind := map[string]string{"roles": "Role", "clusterroles": "ClusterRole", "rolebindings": "RoleBinding", "clusterrolebindings": "ClusterRoleBinding"}[info.Resource]
	obj, _, _ := scheme.Codecs.UniversalDeserializer().Decode(text, new(rbacv1.SchemeGroupVersion.WithKind(kind)), nil) // nil for a JSON patch
	return obj
}

// otherRefusal matches the messages of a 403 that no right would have prevented.
var otherRefusal = regexp.MustCompile(`is being terminated|admission webhook|ValidatingAdmissionPolicy|(exceeded|failed) quota|violates PodSecurity|must support resize|disruption budget`)

// Answered returns u with what the reply adds. It leaves the reply readable.
func (u Use) Answered(reply *http.Response) Use {
	u.Created = reply.StatusCode == http.StatusCreated
	if reply.StatusCode == http.StatusForbidden {
		text, _ := io.ReadAll(reply.Body) // the client fails on a message that was cut short
		_ = reply.Body.Close()
		reply.Body = io.NopCloser(bytes.NewReader(text))
		u.Forbidden = !otherRefusal.Match(text)
	}
	return u
}
