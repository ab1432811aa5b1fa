package domain

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mholt/acmez/v3/acme"

	"github.com/culvert/culvert/pipe/transport"
)

const day = 24 * time.Hour

// authority issues for nine days, unless it has a failure to give.
type authority struct {
	*testing.T
	folder  Folder
	failure error
	orders  []time.Time
	log     strings.Builder
}

// run starts a server, and stops it after a while.
func (a *authority) run(span time.Duration) *Manager {
	m, err := New(transport.Domain{Name: "Play.Example.com."}, make([]byte, 32), a.folder, slog.New(slog.NewTextHandler(&a.log, nil)))
	if err != nil {
		a.Fatal(err)
	}
	m.obtain = func(context.Context) ([]byte, error) {
		a.orders = append(a.orders, time.Now())
		template := &x509.Certificate{DNSNames: []string{"play.example.com"}, NotBefore: time.Now(), NotAfter: time.Now().Add(9 * day)}
		der, err := x509.CreateCertificate(rand.Reader, template, template, m.key.Public(), m.key)
		return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), errors.Join(err, a.failure)
	}
	ctx, cancel := context.WithTimeout(a.Context(), span)
	defer cancel()
	m.Run(ctx)
	return m
}

func withAuthority(t *testing.T, test func(*authority)) {
	folder := Folder(t.TempDir())
	synctest.Test(t, func(t *testing.T) { test(&authority{T: t, folder: folder}) })
}

func TestACertificateIsRenewedWithAThirdLeftAndARestartOrdersNothing(t *testing.T) {
	withAuthority(t, func(a *authority) {
		a.run(time.Hour)
		a.run(6 * day)
		if len(a.orders) != 2 || a.orders[1].Sub(a.orders[0]) != 6*day {
			t.Fatalf("it ordered at %v", a.orders)
		}
	})
}

func TestRefusalsStayInsideTheRateLimitHoweverOftenItRestarts(t *testing.T) {
	for _, life := range []time.Duration{10 * time.Second, 4 * time.Hour} {
		withAuthority(t, func(a *authority) {
			a.failure = acme.Problem{Type: acme.ProblemTypeConnection}
			for range 4 * time.Hour / life {
				a.run(life)
			}
			for i := 4; i < len(a.orders); i++ {
				if a.orders[i].Sub(a.orders[i-4]) < time.Hour {
					t.Fatalf("it ordered five times in an hour: %v", a.orders)
				}
			}
			if len(a.orders) < 6 || !strings.Contains(a.log.String(), "open that port") {
				t.Fatalf("it ordered %d times, and logged %.300s", len(a.orders), a.log.String())
			}
		})
	}
}

func TestEachRefusalIsLoggedWithItsCure(t *testing.T) {
	for problem, cure := range map[string]string{
		acme.ProblemTypeDNS:            "cannot look the domain up: give it an A or AAAA record",
		acme.ProblemTypeUnauthorized:   "point the domain here",
		acme.ProblemTypeRateLimited:    "keep --data-dir across restarts",
		acme.ProblemTypeServerInternal: "is down or cannot be reached",
	} {
		withAuthority(t, func(a *authority) {
			a.failure = acme.Problem{Type: problem}
			if a.run(time.Second); !strings.Contains(a.log.String(), cure) {
				t.Errorf("%s is logged as %s", problem, a.log.String())
			}
		})
	}
}

func TestAFailingRenewalKeepsTheCertificateUntilItRunsOut(t *testing.T) {
	withAuthority(t, func(a *authority) {
		own := new(tls.Certificate)
		shown := func(m *Manager, name string) *tls.Certificate {
			certificate, _ := m.TLS(func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return own, nil }).GetCertificate(&tls.ClientHelloInfo{ServerName: name})
			return certificate
		}
		a.run(time.Minute)
		a.failure = errors.New("connection refused")
		time.Sleep(7 * day)
		m := a.run(time.Hour)
		orders := len(a.orders)
		if shown(m, "play.example.com") == own || shown(m, "other.example.com") != own || m.failures.Load() < 5 || len(a.orders) != orders {
			t.Fatalf("with two days left it has %d failures, or shows the wrong certificate", m.failures.Load())
		}
		if time.Sleep(2 * day); shown(m, "play.example.com") != own {
			t.Fatal("it shows a certificate that has run out")
		}
	})
}

func TestOnlyADomainNameIsTaken(t *testing.T) {
	for _, name := range []string{"https://play.example.com", "play.example.com:443", "*.example.com", "203.0.113.7", "../x", ""} {
		if got, err := CheckName(name); err == nil {
			t.Errorf("%q passes as %q", name, got)
		}
	}
	if got, err := CheckName("Bücher.example"); got != "xn--bcher-kva.example" {
		t.Errorf("got %q, %v", got, err)
	}
}
