// Package apirequest tells which Kubernetes API call an HTTP request is.
package apirequest

import (
	"net/http"
	"strings"
)

// Request is one API call. For a path that names no resource, such as
// discovery, only Verb is set.
type Request struct {
	// Verb is the verb that RBAC checks: get, list, watch, create, update,
	// patch, delete or deletecollection.
	Verb        string
	Group       string
	Resource    string
	Subresource string
	Namespace   string
	// Name is empty for a collection, and so for a create.
	Name   string
	DryRun bool
}

// Parse reads the method and URL of r.
func Parse(r *http.Request) Request {
	query := r.URL.Query()
	req := Request{Verb: strings.ToLower(r.Method), DryRun: query.Has("dryRun")}
	parts := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	switch {
	case parts[0] == "api" && len(parts) > 2:
		parts = parts[2:]
	case parts[0] == "apis" && len(parts) > 3:
		req.Group, parts = parts[1], parts[3:]
	default:
		return req
	}
	if parts[0] == "namespaces" && len(parts) > 2 && parts[2] != "status" && parts[2] != "finalize" {
		req.Namespace, parts = parts[1], parts[2:]
	}
	parts = append(parts, "", "")
	req.Resource, req.Name, req.Subresource = parts[0], parts[1], parts[2]

	switch watch := query.Get("watch"); {
	case r.Method == http.MethodGet && (strings.EqualFold(watch, "true") || watch == "1"):
		req.Verb = "watch"
	case r.Method == http.MethodGet && req.Name == "":
		req.Verb = "list"
	case r.Method == http.MethodPost:
		req.Verb = "create"
	case r.Method == http.MethodPut:
		req.Verb = "update"
	case r.Method == http.MethodDelete && req.Name == "":
		req.Verb = "deletecollection"
	}
	return req
}
