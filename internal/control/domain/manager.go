// Package domain gets a certificate for a server's domain by ACME, and renews it. Only [Manager.Run] ever orders one, so no
// handshake can.
package domain

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mholt/acmez/v3"
	"github.com/mholt/acmez/v3/acme"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/net/idna"

	"github.com/culvert/culvert/internal/control/token"
	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/pipe/transport"
)

// LetsEncrypt is the default authority.
const LetsEncrypt = "https://acme-v02.api.letsencrypt.org/directory"

// Manager keeps one domain's certificate. A nil one has none, and changes nothing.
type Manager struct {
	name, directory string
	key, accountKey *ecdsa.PrivateKey
	storage         Storage
	log             *slog.Logger
	obtain          func(context.Context) (chainPEM []byte, _ error)

	certificate atomic.Pointer[tls.Certificate]
	failures    atomic.Int64
	known       record // as last loaded or saved; only Run touches it
}

// CheckName returns a domain as certificates and handshakes spell it.
func CheckName(name string) (string, error) {
	ascii, err := idna.Registration.ToASCII(strings.ToLower(strings.TrimSuffix(strings.TrimSpace(name), ".")))
	if _, notAddress := netip.ParseAddr(ascii); err != nil || notAddress == nil {
		return "", fmt.Errorf("--domain %q is not a domain name: write it as play.example.com, with no scheme, port or wildcard", name)
	}
	return ascii, nil
}

// New derives both keys from the seed, so no storage ever holds one. The certificate's is that of [trust.BrokerIdentity], so
// a broker's pin stays true.
func New(config transport.Domain, seed []byte, storage Storage, log *slog.Logger) (*Manager, error) {
	name, err := CheckName(config.Name)
	if err != nil {
		return nil, err
	}
	m := &Manager{name: name, directory: cmp.Or(config.Directory, LetsEncrypt), storage: storage, log: log.With("domain", name)}
	if u, err := url.Parse(m.directory); err != nil || u.Scheme != "https" || u.Host == "" {
		return nil, errors.New("--acme-directory must be an https:// URL, such as " + LetsEncrypt)
	}
	accountSeed := token.Derive(seed, "acme account")
	if m.key, err = trust.DeriveKey(seed); err == nil {
		m.accountKey, err = trust.DeriveKey(accountSeed[:])
	}
	m.obtain = m.order
	return m, err
}

// Name is the domain.
func (m *Manager) Name() string { return m.name }

// Certificate is nil until there is one, and again if it runs out.
func (m *Manager) Certificate() *tls.Certificate {
	if m == nil {
		return nil
	}
	if certificate := m.certificate.Load(); certificate != nil && time.Now().Before(certificate.Leaf.NotAfter) {
		return certificate
	}
	return nil
}

// TLS shows the certificate to those who ask for the domain, and answers the authority's challenges. Everyone else gets
// the server's own, as everyone does while there is no certificate.
func (m *Manager) TLS(own func(*tls.ClientHelloInfo) (*tls.Certificate, error)) *tls.Config {
	if m == nil {
		return &tls.Config{GetCertificate: own}
	}
	return &tls.Config{
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if certificate := m.Certificate(); certificate != nil && strings.EqualFold(hello.ServerName, m.name) {
				return certificate, nil
			}
			return own(hello)
		},
		GetConfigForClient: m.answerChallenge,
	}
}

func (m *Manager) answerChallenge(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	if len(hello.SupportedProtos) != 1 || hello.SupportedProtos[0] != acmez.ACMETLS1Protocol || !strings.EqualFold(hello.ServerName, m.name) {
		return nil, nil
	}
	var keyAuthorization string // another broker may have placed the order
	if err := m.load(hello.Context(), m.name+".challenge", &keyAuthorization); err != nil || keyAuthorization == "" {
		return nil, cmp.Or(err, errors.New("no challenge is pending"))
	}
	challenge := acme.Challenge{Identifier: acme.Identifier{Type: "dns", Value: m.name}, KeyAuthorization: keyAuthorization}
	certificate, err := acmez.TLSALPN01ChallengeCertWithSigner(challenge, m.accountKey)
	if err != nil {
		return nil, err
	}
	return &tls.Config{Certificates: []tls.Certificate{*certificate}, NextProtos: hello.SupportedProtos}, nil
}

func (m *Manager) load(ctx context.Context, name string, into any) error {
	data, err := m.storage.Load(ctx, name)
	if err != nil || data == nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		m.log.Warn("a stored certificate is damaged, and is replaced", "error", err)
	}
	return nil
}

func (m *Manager) save(ctx context.Context, name string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return m.storage.Save(ctx, name, data)
}

// Run keeps the certificate fresh until ctx ends. The server must be listening.
func (m *Manager) Run(ctx context.Context) {
	for first := true; m != nil; first = false {
		if wait.Sleep(ctx, time.Until(m.step(ctx, first))) != nil {
			return
		}
	}
}

// Metrics are none for a nil manager.
func (m *Manager) Metrics() []prometheus.Collector {
	if m == nil {
		return nil
	}
	gauge := func(name, help string, value func() float64) prometheus.Collector {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "culvert_certificate_" + name, Help: help}, value)
	}
	return []prometheus.Collector{
		gauge("expiry_timestamp_seconds", "When the certificate of --domain runs out, or 0 while there has been none.", func() float64 {
			if certificate := m.certificate.Load(); certificate != nil {
				return float64(certificate.Leaf.NotAfter.Unix())
			}
			return 0
		}),
		gauge("order_failures", "Orders in a row that have failed.", func() float64 { return float64(m.failures.Load()) }),
	}
}
