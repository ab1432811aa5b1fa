// Package trust makes the certificates that relays and brokers serve, and the TLS configurations that check them.
//
// A server with no domain name is trusted by a pin. A relay's pin covers its whole certificate, as WebTransport
// has it; a broker's covers only its key, so that it outlives any one certificate.
package trust

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/culvert/culvert/pipe"
)

// RelayClient accepts a relay whose certificate has one of the given hashes: SHA-256 of its DER form, in hex.
// With no hashes it verifies the name and chain against roots, where nil means the system's.
func RelayClient(hashes []string, roots *x509.CertPool) (*tls.Config, error) {
	return client(hashes, roots, "relay's certificate", func(leaf *x509.Certificate) []byte { return leaf.Raw },
		"get a fresh ticket, and check that the relay's --public-host leads to that relay")
}

// BrokerClient accepts a broker whose key has the given pin: SHA-256 of its SubjectPublicKeyInfo, in hex.
// With no pin it verifies the name and chain against roots, where nil means the system's.
func BrokerClient(pin string, roots *x509.CertPool) (*tls.Config, error) {
	var pins []string
	if pin != "" {
		pins = []string{pin}
	}
	return client(pins, roots, "broker's key", func(leaf *x509.Certificate) []byte { return leaf.RawSubjectPublicKeyInfo },
		"check the broker's URL, and use the pin that the broker prints when it starts")
}

func client(
	pins []string, roots *x509.CertPool, subject string, pinned func(*x509.Certificate) []byte, cure string,
) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots}
	if len(pins) == 0 {
		return config, nil
	}
	want := make([]string, len(pins))
	for i, pin := range pins {
		if sum, err := hex.DecodeString(pin); err != nil || len(sum) != sha256.Size {
			return nil, fmt.Errorf("the pin %q for the %s is not a SHA-256 hash of 64 hex digits", pin, subject)
		}
		want[i] = strings.ToLower(pin)
	}
	// The pin takes the place of the chain check. VerifyConnection, unlike VerifyPeerCertificate, also runs
	// on resumed sessions.
	config.InsecureSkipVerify = true
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if len(state.PeerCertificates) == 0 {
			return pipe.ErrPinMismatch.Errorf("the server sent no certificate: %s", cure)
		}
		if got := hash(pinned(state.PeerCertificates[0])); !slices.Contains(want, got) {
			return pipe.ErrPinMismatch.Errorf("the %s has hash %s, not the pinned %s: %s",
				subject, got, strings.Join(want, " or "), cure)
		}
		return nil
	}
	return config, nil
}

func hash(der []byte) string {
	sum := sha256.Sum256(der)
	return hex.EncodeToString(sum[:])
}

// IsLoopback reports whether host, a name or address without a port, can only mean this machine.
func IsLoopback(host string) bool {
	if addr, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
		return addr.Unmap().IsLoopback()
	}
	return strings.EqualFold(strings.TrimSuffix(host, "."), "localhost")
}
