package trust

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"sync"
	"time"
)

const (
	// A certificate is announced for one term and served for the next.
	term = 4 * 24 * time.Hour
	// Browsers check the dates by their own clocks, so a certificate is served only well inside them.
	clockMargin = 24 * time.Hour
	// Chromium pins no certificate that is valid for more than 14 days in all.
	validity = 13 * 24 * time.Hour
)

// Rotating is a relay's self-signed certificate, of the kind that browsers can pin for WebTransport.
// It is replaced as it is used, and is safe for concurrent use.
type Rotating struct {
	now func() time.Time

	mu            sync.Mutex
	current, next *tls.Certificate
	termEnds      time.Time
}

// NewRotating makes the first certificates. A nil now means [time.Now].
func NewRotating(now func() time.Time) (*Rotating, error) {
	if now == nil {
		now = time.Now
	}
	r := &Rotating{now: now}
	if err := r.rotateIfDue(); err != nil {
		return nil, err
	}
	return r, nil
}

// GetCertificate is for [tls.Config].
func (r *Rotating) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.rotateIfDue(); err != nil {
		return nil, err
	}
	return r.current, nil
}

// Hashes pins the current certificate and the next, so that a ticket issued before a rotation works after it.
func (r *Rotating) Hashes() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	_ = r.rotateIfDue() // a failure changes nothing, and the next handshake reports it
	return []string{hash(r.current.Leaf.Raw), hash(r.next.Leaf.Raw)}
}

func (r *Rotating) rotateIfDue() error {
	now := r.now().Round(0) // the dates are wall-clock time, which also passes while a machine is suspended
	if now.Before(r.termEnds) && !now.Before(r.current.Leaf.NotBefore) {
		return nil
	}
	current := r.next
	if current == nil || now.Before(current.Leaf.NotBefore) || current.Leaf.NotAfter.Sub(now) < term+clockMargin {
		// The first use, a clock set back, or days without use: no live ticket names the announced certificate.
		var err error
		if current, err = newShortLived(now); err != nil {
			return err
		}
	}
	next, err := newShortLived(now)
	if err != nil {
		return err
	}
	r.current, r.next, r.termEnds = current, next, now.Add(term)
	return nil
}

func newShortLived(now time.Time) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("make a certificate's key: %w", err)
	}
	start := now.Add(-clockMargin)
	cert, err := selfSign(key, "relay.culvert.invalid", start, start.Add(validity))
	return &cert, err
}
