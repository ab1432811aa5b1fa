package domain

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"slices"
	"time"

	"github.com/mholt/acmez/v3/acme"

	"github.com/culvert/culvert/internal/util/backoff"
)

const (
	recordFormat = 1
	// lookInterval is how soon a certificate that another broker has renewed is seen, and a store that has lost it is refilled.
	lookInterval = time.Minute
	// waitInterval is the same while another broker is ordering, or the store is down.
	waitInterval = 2 * time.Second
	orderTimeout = 2 * time.Minute
	// Let's Encrypt allows five failed validations of a name in an hour.
	maxRefusals, refusalWindow = 4, time.Hour
)

var (
	afterRefusal = backoff.Exponential{First: 2 * time.Minute, Max: time.Hour}
	// An authority that could not be reached has counted nothing.
	afterSilence = backoff.Exponential{First: 5 * time.Second, Max: 10 * time.Minute}
)

// record is what is stored for a domain. It holds no secret.
type record struct {
	Format    int    `json:"format"`
	Directory string `json:"directory"`
	Chain     string `json:"chain,omitempty"`
	// These outlast a restart, so that a server which keeps restarting stays inside the authority's limits.
	Failures int         `json:"failures,omitempty"`
	RetryAt  time.Time   `json:"retryAt,omitzero"`
	Refusals []time.Time `json:"refusals,omitempty"`
}

// Load takes up the stored certificate, so that a restarted server has it for its first player. Call it before Run.
func (m *Manager) Load(ctx context.Context) error {
	var stored record
	if err := m.load(ctx, m.name, &stored); err != nil {
		return err
	}
	if stored.Format == recordFormat && stored.Directory == m.directory {
		m.adopt(stored.Chain)
		stored.Chain = m.known.Chain
		m.known = stored
		m.failures.Store(int64(stored.Failures))
		return nil
	}
	m.known.Format, m.known.Directory = recordFormat, m.directory
	return m.save(ctx, m.name, m.known) // which also shows, before any order, that the result could be kept
}

// adopt takes a chain if it is for this key and domain, and outlasts the one in use.
func (m *Manager) adopt(chain string) bool {
	certificate := tls.Certificate{PrivateKey: m.key}
	for block, rest := pem.Decode([]byte(chain)); block != nil; block, rest = pem.Decode(rest) {
		certificate.Certificate = append(certificate.Certificate, block.Bytes)
	}
	if len(certificate.Certificate) == 0 {
		return false
	}
	leaf, err := x509.ParseCertificate(certificate.Certificate[0])
	current := m.certificate.Load()
	if err != nil || !m.key.PublicKey.Equal(leaf.PublicKey) || leaf.VerifyHostname(m.name) != nil || current != nil && !leaf.NotAfter.After(current.Leaf.NotAfter) {
		return false
	}
	certificate.Leaf, m.known.Chain = leaf, chain
	m.certificate.Store(&certificate)
	return true
}

// due is when to order next. An operator who has mended something restarts, so a start does not wait out the backoff.
func (m *Manager) due(starting bool) (at time.Time) {
	if certificate := m.certificate.Load(); certificate != nil {
		at = certificate.Leaf.NotAfter.Add(-certificate.Leaf.NotAfter.Sub(certificate.Leaf.NotBefore) / 3)
	}
	times := []time.Time{at}
	if !starting {
		times = append(times, m.known.RetryAt)
	}
	if refusals := m.known.Refusals; len(refusals) >= maxRefusals {
		times = append(times, refusals[len(refusals)-maxRefusals].Add(refusalWindow))
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

// step orders a certificate if one is due, and returns when to look again.
func (m *Manager) step(ctx context.Context, starting bool) time.Time {
	err := m.Load(ctx)
	if due := m.due(starting); err == nil && time.Now().Before(due) {
		return slices.MinFunc([]time.Time{due, time.Now().Add(lookInterval)}, time.Time.Compare)
	}
	if err == nil {
		err = m.storage.Exclusively(ctx, m.name, orderTimeout+waitInterval, func() error {
			if err := m.Load(ctx); err != nil || time.Now().Before(m.due(starting)) { // another broker may just have
				return err
			}
			return m.renew(ctx)
		})
	}
	if err != nil && ctx.Err() == nil {
		m.log.Error("the certificate's storage does not work", "error", err)
		return time.Now().Add(afterSilence.Step(int(m.failures.Add(1))))
	}
	return time.Now().Add(waitInterval)
}

func (m *Manager) renew(ctx context.Context) error {
	// It counts as refused until it is known not to be, as the server may be killed meanwhile.
	before := m.known.Refusals
	m.known.Refusals = slices.Concat(before[max(len(before)+1-maxRefusals, 0):], []time.Time{time.Now()})
	if err := m.save(ctx, m.name, m.known); err != nil {
		return err
	}
	ordering, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	chain, err := m.obtain(ordering)
	if err == nil && !m.adopt(string(chain)) {
		err = acme.Problem{Detail: "the authority's certificate is not for this key and name, or is no newer than the last"}
	}
	switch _, refused := errors.AsType[acme.Problem](err); {
	case err == nil:
		m.known.Failures, m.known.RetryAt, m.known.Refusals = 0, time.Time{}, before
		m.log.Info("certificate obtained", "expires", m.certificate.Load().Leaf.NotAfter)
	case ctx.Err() != nil:
		return nil
	default:
		pause := afterRefusal.Step(m.known.Failures)
		if !refused {
			pause, m.known.Refusals = afterSilence.Step(m.known.Failures), before
		}
		m.known.Failures, m.known.RetryAt = m.known.Failures+1, time.Now().Add(pause)
		m.log.Error("no certificate was obtained: "+m.cure(err), "error", err, "retry", m.due(false).Format(time.RFC3339))
	}
	m.failures.Store(int64(m.known.Failures))
	return m.save(context.WithoutCancel(ctx), m.name, m.known)
}
