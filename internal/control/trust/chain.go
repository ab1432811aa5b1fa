package trust

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"time"
)

// KeyPair is [tls.X509KeyPair] for a chain in any order. It puts the key's certificate first, and each issuer next.
func KeyPair(chainPEM, keyPEM []byte) (tls.Certificate, error) {
	var all [][]byte
	for block, rest := pem.Decode(chainPEM); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			all = append(all, block.Bytes)
		}
	}
	for i, der := range all {
		pair, err := tls.X509KeyPair(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), keyPEM)
		if err != nil {
			continue
		}
		others := slices.Delete(all, i, i+1)
		for _, issuer := range issuersOf(pair.Leaf, parseAll(others)) {
			pair.Certificate = append(pair.Certificate, issuer.Raw)
			others = slices.DeleteFunc(slices.Clone(others), func(der []byte) bool { return bytes.Equal(der, issuer.Raw) })
		}
		pair.Certificate = append(pair.Certificate, others...) // they may lead some clients to another root
		return pair, nil
	}
	return tls.X509KeyPair(chainPEM, keyPEM) // for its account of what is wrong
}

func parseAll(chain [][]byte) (parsed []*x509.Certificate) {
	for _, der := range chain {
		if cert, err := x509.ParseCertificate(der); err == nil {
			parsed = append(parsed, cert)
		}
	}
	return parsed
}

// issuersOf follows a certificate's issuers as far as the candidates go.
func issuersOf(cert *x509.Certificate, candidates []*x509.Certificate) (issuers []*x509.Certificate) {
	for !issued(cert, cert) {
		i := slices.IndexFunc(candidates, func(c *x509.Certificate) bool {
			return issued(c, cert) && !slices.ContainsFunc(issuers, c.Equal)
		})
		if i < 0 {
			break
		}
		cert = candidates[i]
		issuers = append(issuers, cert)
	}
	return issuers
}

func issued(issuer, cert *x509.Certificate) bool {
	return bytes.Equal(issuer.RawSubject, cert.RawIssuer) &&
		(len(issuer.SubjectKeyId) == 0 || len(cert.AuthorityKeyId) == 0 || bytes.Equal(issuer.SubjectKeyId, cert.AuthorityKeyId))
}

// IsReversed reports whether a chain, as a server sent it, starts with an issuer of a later certificate.
func IsReversed(chain []*x509.Certificate) bool {
	return len(chain) > 1 && chain[0].IsCA &&
		slices.ContainsFunc(chain[1:], func(c *x509.Certificate) bool { return !issued(c, c) && issued(chain[0], c) })
}

// MissingIssuer says how to complete a chain that stops short of a root. It is empty for one that does not.
func MissingIssuer(chain []*x509.Certificate) (cure string) {
	if len(chain) == 0 {
		return ""
	}
	last := chain[0]
	if issuers := issuersOf(last, chain[1:]); len(issuers) > 0 {
		last = issuers[len(issuers)-1]
	}
	if issued(last, last) {
		return ""
	}
	cure = fmt.Sprintf("add the intermediate certificate of %q", cmp.Or(last.Issuer.CommonName, last.Issuer.String()))
	if len(last.IssuingCertificateURL) > 0 {
		cure += " (from " + last.IssuingCertificateURL[0] + ")"
	}
	return cure + " to --tls-cert, or give it the authority's full chain, often named fullchain.pem"
}

// checkChain finds a chain that clients could not follow to a root. That is not certain where the missing issuer
// may be a private root, which players have and this machine lacks.
func checkChain(pair tls.Certificate) (certain bool, _ error) {
	chain := parseAll(pair.Certificate)
	cure := MissingIssuer(chain)
	if cure == "" {
		return false, nil
	}
	options := x509.VerifyOptions{Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
	if now := time.Now(); now.Before(pair.Leaf.NotBefore) || now.After(pair.Leaf.NotAfter) {
		options.CurrentTime = pair.Leaf.NotBefore // wrong dates are another fault
	}
	for _, cert := range chain[1:] {
		options.Intermediates.AddCert(cert)
	}
	if _, err := pair.Leaf.Verify(options); err == nil {
		return false, nil
	}
	// A public authority says where its certificate is, and never signs a server's with its root.
	certain = len(issuersOf(pair.Leaf, chain[1:])) == 0 && (len(pair.Leaf.IssuingCertificateURL) > 0 || len(chain) > 1)
	return certain, fmt.Errorf("the certificate's chain is incomplete: %s", cure)
}
