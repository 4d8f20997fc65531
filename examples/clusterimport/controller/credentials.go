package controller

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"

	"github.com/reconcilekit/reconcilekit/examples/clusterimport/api/v1alpha1"
)

// verdict becomes a condition, which many can read: it never quotes a Secret's data.
type verdict struct {
	ok              bool
	reason, message string
}

// checkToken judges the token's form, and sends it nowhere. A missing secret is nil.
func checkToken(namespace string, secret *corev1.Secret) verdict {
	where := fmt.Sprintf("Secret %s/%s", namespace, v1alpha1.TokenSecret)
	if secret == nil {
		return verdict{reason: "TokenMissing", message: fmt.Sprintf("Create %s with the key token.", where)}
	}
	token := bytes.TrimSpace(secret.Data["token"])
	if len(token) == 0 || bytes.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return verdict{reason: "TokenInvalid", message: where + " needs the key token, with one word of printable ASCII."}
	}
	return verdict{ok: true, reason: "Valid", message: where + " holds a token."}
}

// caBundle is the certificates that have not expired.
type caBundle struct {
	pem     string
	expires time.Time // when the first of them does
}

// checkAuthorities encodes the certificates anew, so that a private key in the
// same file is never published.
func checkAuthorities(namespace string, secrets []*corev1.Secret, now time.Time) (caBundle, verdict) {
	if len(secrets) == 0 {
		message := fmt.Sprintf("Create a Secret in %s with the label %s=true and the key ca.crt.", namespace, v1alpha1.CALabel)
		return caBundle{}, verdict{reason: "CAMissing", message: message}
	}
	var bundle caBundle
	for _, secret := range secrets {
		certificates, err := cert.ParseCertsPEM(secret.Data["ca.crt"])
		if err != nil {
			message := fmt.Sprintf("Secret %s/%s needs the key ca.crt, with PEM certificates.", namespace, secret.Name)
			return caBundle{}, verdict{reason: "CAInvalid", message: message}
		}
		for _, c := range certificates {
			if !c.NotAfter.After(now) {
				continue
			}
			if bundle.pem == "" || c.NotAfter.Before(bundle.expires) {
				bundle.expires = c.NotAfter
			}
			bundle.pem += string(pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: c.Raw}))
		}
	}
	if bundle.pem == "" {
		return bundle, verdict{reason: "CAExpired", message: fmt.Sprintf("Every CA certificate in %s has expired; add a current one.", namespace)}
	}
	return bundle, verdict{ok: true, reason: "Valid", message: "A CA certificate is current."}
}
