package controller

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func certificate(t *testing.T, expires time.Time) string {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: expires, IsCA: true, BasicConstraintsValid: true}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func TestTokenIsOneWordOfPrintableASCII(t *testing.T) {
	assert.Equal(t, "TokenMissing", checkToken("east", nil).reason)
	for token, want := range map[string]bool{"abc.def": true, "abc\n": true, "": false, " \n": false, "a b": false, "a\xffb": false} {
		assert.Equal(t, want, checkToken("east", tokenSecret("east", token)).ok, "%q", token)
	}
}

func TestBundleHoldsOnlyCurrentCertificates(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	expired, soon, late := certificate(t, now), certificate(t, now.Add(time.Minute)), certificate(t, now.Add(time.Hour))
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("private")}))

	for name, tc := range map[string]struct {
		files  []string
		reason string
		want   caBundle
	}{
		"no Secret":              {reason: "CAMissing"},
		"one of two is not PEM":  {files: []string{late, "junk"}, reason: "CAInvalid"},
		"all expired":            {files: []string{expired}, reason: "CAExpired"},
		"a rotation":             {files: []string{late + expired, soon}, reason: "Valid", want: caBundle{late + soon, now.Add(time.Minute)}},
		"a key in the same file": {files: []string{key + late}, reason: "Valid", want: caBundle{late, now.Add(time.Hour)}},
	} {
		var secrets []*corev1.Secret
		for _, file := range tc.files {
			secrets = append(secrets, caSecret("east", "ca", file))
		}
		bundle, v := checkAuthorities("east", secrets, now)
		assert.Equal(t, tc.reason, v.reason, name)
		assert.Equal(t, tc.reason == "Valid", v.ok, name)
		assert.Equal(t, tc.want, bundle, name)
	}
}
