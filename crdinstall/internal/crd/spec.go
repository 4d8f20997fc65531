// Package crd is a CustomResourceDefinition, as it is shipped and as the server
// has it. It makes no request.
package crd

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/jsonvalue"
)

// Spec is the spec of a CRD. Specs share their parts, so none is changed in
// place once it is normalized.
type Spec jsonvalue.Object

// Version is an entry of spec.versions. Nil is an absent one.
type Version jsonvalue.Object

// Name is such as "v1".
func (v Version) Name() string { return jsonvalue.AsString(v["name"]) }

// Served reports whether clients can use the version.
func (v Version) Served() bool { return jsonvalue.IsTrue(v["served"]) }

// Group returns the API group.
func (s Spec) Group() string { return jsonvalue.AsString(s["group"]) }

// Names returns the names that the CRD asks for.
func (s Spec) Names() Names {
	o := jsonvalue.AsObject(s["names"])
	n := Names{Plural: jsonvalue.AsString(o["plural"]), Singular: jsonvalue.AsString(o["singular"]), Kind: jsonvalue.AsString(o["kind"]), ListKind: jsonvalue.AsString(o["listKind"])}
	for _, short := range jsonvalue.AsList(o["shortNames"]) {
		n.Short = append(n.Short, jsonvalue.AsString(short))
	}
	return n
}

// Versions returns spec.versions.
func (s Spec) Versions() []Version {
	var out []Version
	for _, v := range jsonvalue.AsList(s["versions"]) {
		out = append(out, jsonvalue.AsObject(v))
	}
	return out
}

// Version returns the named version, or nil.
func (s Spec) Version(name string) Version {
	for _, v := range s.Versions() {
		if v.Name() == name {
			return v
		}
	}
	return nil
}

// Storage returns the name of the storage version.
func (s Spec) Storage() string {
	for _, v := range s.Versions() {
		if jsonvalue.IsTrue(v["storage"]) {
			return v.Name()
		}
	}
	return ""
}

// Served returns the names of the served versions, the storage version first:
// reading in it is the least likely to need a webhook.
func (s Spec) Served() []string {
	var out []string
	for _, v := range s.Versions() {
		switch {
		case v.Served() && jsonvalue.IsTrue(v["storage"]):
			out = slices.Insert(out, 0, v.Name())
		case v.Served():
			out = append(out, v.Name())
		}
	}
	return out
}

// Serving returns s with the named versions served.
func (s Spec) Serving(names ...string) Spec {
	var versions []any
	for _, v := range s.Versions() {
		versions = append(versions, jsonvalue.With(v, v.Served() || slices.Contains(names, v.Name()), "served"))
	}
	return jsonvalue.With(s, versions, "versions")
}

// WithVersion returns s with v, not as the storage version, in place of any
// version of that name.
func (s Spec) WithVersion(v Version) Spec {
	versions := slices.DeleteFunc(slices.Clone(jsonvalue.AsList(s["versions"])), func(other any) bool {
		return Version(jsonvalue.AsObject(other)).Name() == v.Name()
	})
	return jsonvalue.With(s, append(versions, jsonvalue.With(v, false, "storage")), "versions")
}

// WithConversionOf returns s with the spec.conversion of other, or the default.
func (s Spec) WithConversionOf(other Spec) Spec {
	if other["conversion"] == nil {
		return jsonvalue.With(s, jsonvalue.Object{"strategy": "None"}, "conversion")
	}
	return jsonvalue.With(s, other["conversion"], "conversion")
}

// HasVersionsOf reports whether s and other have the same spec.versions.
func (s Spec) HasVersionsOf(other Spec) bool {
	return jsonvalue.Equal(s["versions"], other["versions"])
}

// HasAPIVersion reports whether s has the version in such as "example.com/v1".
func (s Spec) HasAPIVersion(apiVersion string) bool {
	return s.Version(strings.TrimPrefix(apiVersion, s.Group()+"/")) != nil
}

// Digest identifies s. Of its conversion, which others fill in, it takes only
// whether the manifest has a webhook. CRDs store it, so it must never change.
func (s Spec) Digest(shipsWebhook bool) string {
	data, _ := json.Marshal(jsonvalue.With(s, shipsWebhook, "conversion")) // it came from JSON
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}

// HasWebhook reports whether a webhook converts between the versions.
func (s Spec) HasWebhook() bool { return jsonvalue.Dig(s, "conversion")["strategy"] == "Webhook" }

// ClientConfig returns where the webhook is, or nil.
func (s Spec) ClientConfig() jsonvalue.Object {
	return jsonvalue.Dig(s, "conversion", "webhook", "clientConfig")
}

// Webhook names the webhook, by its URL or its Service.
func (s Spec) Webhook() string {
	if service := jsonvalue.Dig(s.ClientConfig(), "service"); service != nil {
		return fmt.Sprintf("%s.%s.svc", service["name"], service["namespace"])
	}
	return jsonvalue.AsString(s.ClientConfig()["url"])
}

// CABundle returns the webhook's CA bundle, or "" if that holds no certificate.
func (s Spec) CABundle() string {
	encoded := jsonvalue.AsString(s.ClientConfig()["caBundle"])
	pem, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || !x509.NewCertPool().AppendCertsFromPEM(pem) {
		return ""
	}
	return base64.StdEncoding.EncodeToString(pem)
}
