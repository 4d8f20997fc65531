package crdinstall

import (
	"crypto/x509"
	"encoding/base64"
	"slices"
)

// spec is the spec of a CRD. Specs share their parts, so none is changed in
// place once it is normalized.
type spec object

// version is an entry of spec.versions. Nil is an absent one.
type version object

func (v version) name() string { return asString(v["name"]) }
func (v version) served() bool { return isTrue(v["served"]) }

func (s spec) group() string { return asString(s["group"]) }

func (s spec) names() names {
	o := asObject(s["names"])
	n := names{plural: asString(o["plural"]), singular: asString(o["singular"]), kind: asString(o["kind"]), listKind: asString(o["listKind"])}
	for _, short := range asList(o["shortNames"]) {
		n.short = append(n.short, asString(short))
	}
	return n
}

func (s spec) versions() []version {
	var out []version
	for _, v := range asList(s["versions"]) {
		out = append(out, asObject(v))
	}
	return out
}

func (s spec) version(name string) version {
	for _, v := range s.versions() {
		if v.name() == name {
			return v
		}
	}
	return nil
}

// storage returns the name of the storage version.
func (s spec) storage() string {
	for _, v := range s.versions() {
		if isTrue(v["storage"]) {
			return v.name()
		}
	}
	return ""
}

// served returns the names of the served versions, the storage version first:
// reading in it is the least likely to need a webhook.
func (s spec) served() []string {
	var out []string
	for _, v := range s.versions() {
		switch {
		case v.served() && isTrue(v["storage"]):
			out = slices.Insert(out, 0, v.name())
		case v.served():
			out = append(out, v.name())
		}
	}
	return out
}

// serving returns s with the named versions served.
func (s spec) serving(names ...string) spec {
	var versions []any
	for _, v := range s.versions() {
		versions = append(versions, with(v, v.served() || slices.Contains(names, v.name()), "served"))
	}
	return with(s, versions, "versions")
}

func (s spec) hasWebhook() bool { return dig(s, "conversion")["strategy"] == "Webhook" }

func (s spec) clientConfig() object { return dig(s, "conversion", "webhook", "clientConfig") }

// caBundle returns the webhook's CA bundle, or "" if that holds no certificate.
func (s spec) caBundle() string {
	encoded := asString(s.clientConfig()["caBundle"])
	pem, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || !x509.NewCertPool().AppendCertsFromPEM(pem) {
		return ""
	}
	return base64.StdEncoding.EncodeToString(pem)
}
