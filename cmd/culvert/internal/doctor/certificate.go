package doctor

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/pipe"
)

// An authority's certificate is usually renewed with a third of its life left, so a quarter means that renewal is stuck.
const overdueShare = 4

const otherCertificateCure = "something else answers there: check the relay's --public-host and where the port is forwarded, " +
	"and give it --public-pipe-url if a proxy ends TLS"

// mayBeStalePin picks the findings that a pin's mismatch leads to.
func mayBeStalePin(f Finding) bool {
	return f.Cure == otherCertificateCure || f.Cure == otherRelayCure || f.Check == "sealed" && f.Verdict == Warned
}

func isCertificateError(err error) bool {
	_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	return unverified || errors.Is(err, pipe.ErrPinMismatch)
}

// relayTrust accepts any certificate where the pins are unknown. No secret is sent on such a connection.
func (e *examination) relayTrust(r *target) (*tls.Config, error) {
	if !r.pinsKnown {
		return &tls.Config{InsecureSkipVerify: true}, nil
	}
	return trust.RelayClient(r.pins, e.RootCAs)
}

// checkRelayCertificate takes the outcome of a handshake that got as far as the certificate.
func checkRelayCertificate(c *chart, r *target, where string, shown *x509.Certificate, err error) {
	switch {
	case errors.Is(err, pipe.ErrPinMismatch):
		c.fail("certificate", where+" shows a certificate that is not the one the relay announced", otherCertificateCure)
	case err != nil:
		c.fail("certificate", fmt.Sprintf("%s: %v", where, err),
			authorityCure(err)+", or leave out --tls-cert to have the relay pin its own")
	case !r.pinsKnown:
		c.skip("certificate", "only a ticket carries the pins for "+where)
	default:
		checkAcceptedCertificate(c, where, shown, len(r.pins) > 0)
	}
}

func authorityCure(err error) string {
	var chain []*x509.Certificate
	if unverified, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		chain = unverified.UnverifiedCertificates
	}
	if trust.IsReversed(chain) { // Culvert sorts its own, so something else ends TLS
		return "the chain is reversed: put the server's own certificate first in the proxy's file, and its issuers after it"
	}
	if wrongName, ok := errors.AsType[x509.HostnameError](err); ok {
		return "give --tls-cert a certificate for " + wrongName.Host
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return "renew the certificate in --tls-cert"
	}
	if cure := trust.MissingIssuer(chain); cure != "" {
		return "the chain is incomplete, or its root is not trusted here: " + cure
	}
	return "give --tls-cert the full chain from an authority that players trust"
}

// checkAcceptedCertificate looks at the dates, which a pin ignores and a browser does not.
func checkAcceptedCertificate(c *chart, where string, shown *x509.Certificate, pinned bool) {
	now, from, until := time.Now(), shown.NotBefore.UTC().Format(time.DateOnly), shown.NotAfter.UTC().Format(time.DateOnly)
	switch {
	case now.Before(shown.NotBefore) || now.After(shown.NotAfter):
		c.fail("certificate", fmt.Sprintf("%s is valid only from %s to %s, so browsers refuse it", where, from, until),
			"set the clocks of that machine and this one by NTP")
	case pinned:
		c.pass("certificate", where+" matches its pin")
	case shown.NotAfter.Sub(now) < shown.NotAfter.Sub(shown.NotBefore)/overdueShare:
		c.warn("certificate", where+" expires on "+until+", and should have been renewed by now",
			"with --domain the server's log names the cause; otherwise renew the certificate in --tls-cert")
	default:
		c.pass("certificate", where+" is trusted until "+until)
	}
}
