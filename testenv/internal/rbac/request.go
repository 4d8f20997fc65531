package rbac

import (
	"net/http"
	"path"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
)

// Needs returns what a request needs, given the code of its reply, or 0 if there
// is none yet. Discovery needs nothing.
func Needs(r *http.Request, code int) []Access {
	info := apirequest.Info(r)
	if info.Resource == "" {
		return nil
	}
	as := func(verb string) Access {
		return Access{verb, info.APIGroup, path.Join(info.Resource, info.Subresource), info.Namespace, info.Name}
	}
	switch {
	case info.Verb == "watch" && r.URL.Query().Get("sendInitialEvents") == "true":
		return []Access{as("watch"), as("list")} // an informer lists where the server cannot stream
	case info.Verb != "create" && code == http.StatusCreated:
		return []Access{as(info.Verb), as("create")} // an apply or update of a missing object
	}
	return []Access{as(info.Verb)}
}
