package trust_test

import (
	"crypto/ecdsa"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/pipe"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func identity(t *testing.T, seed string) (tls.Certificate, string) {
	cert, pin, err := trust.BrokerIdentity([]byte(strings.Repeat(seed, 32)))
	if err != nil {
		t.Fatal(err)
	}
	return cert, pin
}

func handshake(t *testing.T, cert tls.Certificate, config *tls.Config) error {
	network := simnet.New(1)
	defer network.Close()
	host := network.Host("10.0.0.1")
	listener := must(host.Listen(":443"))
	client := must(host.Dial(t.Context(), "10.0.0.1:443"))
	server := tls.Server(must(listener.Accept()), &tls.Config{Certificates: []tls.Certificate{cert}})
	go func() { _ = server.Handshake() }()
	config.ServerName = cert.Leaf.DNSNames[0]
	return tls.Client(client, config).Handshake()
}

func TestBrokerPinOutlivesItsCertificate(t *testing.T) {
	_, pin := identity(t, "a")
	restarted, _ := identity(t, "a")
	if err := handshake(t, restarted, must(trust.BrokerClient(strings.ToUpper(pin), nil))); err != nil {
		t.Error(err)
	}
	if want := "fdd6c0b2f39466fb5f5bf78a8a678ca510bda30de8662c1ad5c5fff8f120d840"; pin != want {
		t.Errorf("the derivation has changed, which breaks every configured pin: got %s", pin)
	}
	other, otherPin := identity(t, "b")
	err := handshake(t, other, must(trust.BrokerClient(pin, nil)))
	if !errors.Is(err, pipe.ErrPinMismatch) ||
		!strings.Contains(err.Error(), pin) || !strings.Contains(err.Error(), otherPin) {
		t.Errorf("got %v, want a mismatch that names both hashes", err)
	}
}

func TestWithoutPinsTheChainIsVerified(t *testing.T) {
	cert, _ := identity(t, "a")
	roots := x509.NewCertPool()
	for _, trusted := range []bool{false, true} {
		if trusted {
			roots.AddCert(cert.Leaf)
		}
		for _, config := range []*tls.Config{must(trust.RelayClient(nil, roots)), must(trust.BrokerClient("", roots))} {
			if err := handshake(t, cert, config); (err == nil) != trusted {
				t.Errorf("trusted %v: %v", trusted, err)
			}
		}
	}
}

func TestMalformedInputIsRefused(t *testing.T) {
	for _, pin := range []string{"", "abcd", strings.Repeat("z", 64)} {
		if _, err := trust.RelayClient([]string{pin}, nil); err == nil {
			t.Errorf("accepted the pin %q", pin)
		}
	}
	if _, _, err := trust.BrokerIdentity([]byte("short")); err == nil {
		t.Error("accepted a short seed")
	}
}

func TestTicketsSurviveRotation(t *testing.T) {
	now := time.Now()
	r := must(trust.NewRotating(func() time.Time { return now }))
	served := map[string]bool{}
	for hour := range 24 * 30 {
		if hour%200 == 199 {
			now = now.Add(time.Duration(hour-300) * time.Hour) // the clock is set back, or the relay lies idle
		}
		ticket := r.Hashes()
		now = now.Add(time.Hour)
		leaf := must(r.GetCertificate(nil)).Leaf
		hash := fmt.Sprintf("%x", sha256.Sum256(leaf.Raw))
		served[hash] = true
		if !slices.Contains(ticket, hash) {
			t.Fatalf("hour %d: a ticket an hour old does not pin the certificate", hour)
		}
		_, isECDSA := leaf.PublicKey.(*ecdsa.PublicKey)
		if !isECDSA || now.Before(leaf.NotBefore) || now.After(leaf.NotAfter) ||
			leaf.NotAfter.Sub(leaf.NotBefore) > 14*24*time.Hour {
			t.Fatalf("at %v Chromium would refuse a %T valid %v to %v", now, leaf.PublicKey, leaf.NotBefore, leaf.NotAfter)
		}
	}
	if len(served) < 5 || len(served) > 15 {
		t.Errorf("served %d certificates in a month", len(served))
	}
}

func TestFilesFollowARenewal(t *testing.T) {
	certFile, keyFile := filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	modified := time.Now()
	write := func(name, kind string, der []byte) {
		modified = modified.Add(time.Minute)
		text := pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
		if err := errors.Join(os.WriteFile(name, text, 0o600), os.Chtimes(name, modified, modified)); err != nil {
			t.Fatal(err)
		}
	}
	var logged strings.Builder
	log := slog.New(slog.NewTextHandler(&logged, nil))
	if _, err := trust.LoadFiles(certFile, keyFile, log); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("missing files: %v", err)
	}
	old, _ := identity(t, "a")
	renewed, _ := identity(t, "b")
	write(certFile, "CERTIFICATE", old.Leaf.Raw)
	write(keyFile, "PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(old.PrivateKey)))
	files := must(trust.LoadFiles(certFile, keyFile, log))
	write(certFile, "CERTIFICATE", renewed.Leaf.Raw)
	if !must(files.GetCertificate(nil)).Leaf.Equal(old.Leaf) {
		t.Error("halfway through, the old pair is not served")
	}
	if must(files.GetCertificate(nil)); strings.Count(logged.String(), "does not match") != 1 {
		t.Errorf("a pair that does not match logged %q", logged.String())
	}
	write(keyFile, "PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(renewed.PrivateKey)))
	if !must(files.GetCertificate(nil)).Leaf.Equal(renewed.Leaf) {
		t.Error("the new pair is not served")
	}
}

func TestIsLoopback(t *testing.T) {
	for host, want := range map[string]bool{
		"localhost": true, "LocalHost.": true, "127.9.0.1": true, "::1": true, "[::1]": true, "::ffff:127.0.0.1": true,
		"": false, "0.0.0.0": false, "::": false, "10.0.0.1": false, "localhost.example": false, "127.0.0.1.example": false,
	} {
		if trust.IsLoopback(host) != want {
			t.Errorf("IsLoopback(%q) is not %v", host, want)
		}
	}
}
