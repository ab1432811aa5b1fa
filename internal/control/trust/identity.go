package trust

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"time"

	"github.com/culvert/culvert/pipe"
)

const minSeedSize = 16

// BrokerIdentity derives a broker's certificate from a secret seed. The same seed always gives the same key,
// and so the same pin, across restarts and on every broker of a fleet.
func BrokerIdentity(seed []byte) (cert tls.Certificate, pin string, err error) {
	key, err := DeriveKey(seed)
	if err != nil {
		return tls.Certificate{}, "", fmt.Errorf("derive the broker's TLS key: %w", err)
	}
	noExpiry := time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC) // RFC 5280, section 4.1.2.5
	cert, err = selfSign(key, "broker.culvert.invalid", time.Unix(0, 0), noExpiry)
	if err != nil {
		return tls.Certificate{}, "", err
	}
	return cert, hash(cert.Leaf.RawSubjectPublicKeyInfo), nil
}

// DeriveKey must never change: operators have its pins in their configuration.
func DeriveKey(seed []byte) (*ecdsa.PrivateKey, error) {
	if len(seed) < minSeedSize {
		return nil, fmt.Errorf("the seed has %d bytes and needs at least %d", len(seed), minSeedSize)
	}
	// One candidate in 2^32 lies outside the curve's order and is passed over.
	for attempt := range 8 {
		scalar, err := hkdf.Key(sha256.New, seed, nil, fmt.Sprintf("culvert broker tls key %d", attempt), 32)
		if err != nil {
			return nil, err
		}
		if key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), scalar); err == nil {
			return key, nil
		}
	}
	return nil, errors.New("the seed gives no valid key")
}

// Always is a [tls.Config.GetCertificate] for one certificate.
func Always(certificate tls.Certificate) func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &certificate, nil }
}

// Hash is how a ticket pins a certificate.
func Hash(certificate tls.Certificate) string { return hash(certificate.Leaf.Raw) }

func selfSign(key *ecdsa.PrivateKey, name string, notBefore, notAfter time.Time) (tls.Certificate, error) {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: name},
		DNSNames:    []string{name},
		NotBefore:   notBefore,
		NotAfter:    notAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("sign a certificate: %w", err)
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("read back a certificate: %w", err)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, nil
}

// Peer is a player's identity for one direct connection. The relay carries its hash to the other player.
type Peer struct {
	Hash        [sha256.Size]byte
	certificate tls.Certificate
}

// NewPeer makes a new identity.
func NewPeer() (Peer, error) {
	certificate, err := newShortLived(time.Now())
	if err != nil {
		return Peer{}, err
	}
	return Peer{Hash: sha256.Sum256(certificate.Leaf.Raw), certificate: *certificate}, nil
}

// Config shows this identity and accepts only the other, whichever end dials.
func (p Peer) Config(other [sha256.Size]byte) *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{p.certificate},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		InsecureSkipVerify:     true, // the pin takes the place of the chain check
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || sha256.Sum256(state.PeerCertificates[0].Raw) != other {
				return pipe.ErrPinMismatch.Errorf("the other end's certificate is not the one that came through the relay")
			}
			return nil
		},
	}
}
