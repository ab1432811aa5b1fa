// Package trusttest makes certificate chains for tests.
package trusttest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"testing"
	"time"
)

// Chain is a certificate for 127.0.0.1, with its key and its issuers.
type Chain struct {
	Root, Intermediate, Leaf *x509.Certificate
	Key                      *ecdsa.PrivateKey
}

// NewChain puts any issuer URLs in the leaf, as a public authority does.
func NewChain(t testing.TB, issuerURLs ...string) (c Chain) {
	t.Helper()
	sign := func(name string, template, parent *x509.Certificate) *x509.Certificate {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		if err != nil {
			t.Fatal(err)
		}
		template.Subject, template.BasicConstraintsValid = pkix.Name{CommonName: name}, true
		template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
		if parent == nil {
			parent, c.Key = template, key
		}
		der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), c.Key)
		if err != nil {
			t.Fatal(err)
		}
		cert, err := x509.ParseCertificate(der)
		if err != nil {
			t.Fatal(err)
		}
		c.Key = key
		return cert
	}
	c.Root = sign("Test Root", &x509.Certificate{IsCA: true}, nil)
	c.Intermediate = sign("Test Intermediate", &x509.Certificate{IsCA: true}, c.Root)
	c.Leaf = sign("server", &x509.Certificate{IPAddresses: []net.IP{{127, 0, 0, 1}}, IssuingCertificateURL: issuerURLs}, c.Intermediate)
	return c
}
