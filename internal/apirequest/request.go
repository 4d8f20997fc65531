// Package apirequest tells which Kubernetes API call an HTTP request is. It
// links a part of the API server, so it is for testenv and tests only.
package apirequest

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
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

// Parse reads the method and URL of r, and the options in the body of a DELETE.
func Parse(r *http.Request) Request {
	info := Info(r)
	req := Request{
		Verb: info.Verb, Group: info.APIGroup, Resource: info.Resource, Subresource: info.Subresource,
		Namespace: info.Namespace, Name: info.Name, DryRun: r.URL.Query().Has("dryRun") || len(deleteOptions(r).DryRun) > 0,
	}
	if req.Resource == "namespaces" && req.Group == "" {
		req.Namespace = ""
	}
	if req.Verb == "list" || req.Verb == "watch" {
		req.Name = ""
	}
	return req
}

// deleteOptions leaves the body readable. A malformed one is the server's to refuse.
func deleteOptions(r *http.Request) (opts metav1.DeleteOptions) {
	if r.Method != http.MethodDelete || r.Body == nil {
		return opts
	}
	var data []byte
	if r.GetBody == nil { // a server's request
		data, _ = io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(data))
	} else if body, err := r.GetBody(); err == nil {
		data, _ = io.ReadAll(body)
	}
	var envelope runtime.Unknown
	if message, ok := bytes.CutPrefix(data, []byte("k8s\x00")); ok && envelope.Unmarshal(message) == nil {
		_ = opts.Unmarshal(envelope.Raw)
	} else {
		_ = json.Unmarshal(data, &opts)
	}
	return opts
}

// Info is r as RBAC sees it. Unlike in [Parse], a Namespace is in itself, and a
// field selector can give a list or a watch a name.
func Info(r *http.Request) *request.RequestInfo {
	parser := request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}
	info, _ := parser.NewRequestInfo(r) // It fails only for a path that names no resource.
	return info
}
