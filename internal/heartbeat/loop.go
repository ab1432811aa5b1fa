package heartbeat

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/brokerclient"
	"github.com/culvert/culvert/internal/grant"
	"github.com/culvert/culvert/internal/token"
	"github.com/culvert/culvert/pipe"
)

const (
	// timeout abandons a report in time for another to arrive before the relay is called dead.
	timeout = 2 * Interval
	// A failed report is retried quickly, so that a broker which has just started soon has its relays.
	firstRetry, lastRetry = 25 * time.Millisecond, Interval / 2
	farewellTimeout       = Interval / 2
)

// Node is the relay that a [Loop] speaks for. One goroutine calls it.
type Node interface {
	// Describe says how players reach the relay now, and how many connections it has.
	Describe() (relay api.Relay, connections int)
	// Changes returns the matches that have changed since the last call.
	Changes() []Match
	// Trust gives the broker's keys, and how far its clock is ahead.
	Trust(keys token.KeySet, ahead time.Duration)
	// Moved sends a match's members to renew.
	Moved(match grant.Match)
}

// Loop sends one relay's heartbeats.
type Loop struct {
	node       Node
	broker     *brokerclient.Client
	credential string
	log        *slog.Logger
	started    time.Time
	registered chan struct{}

	// Owned by Run.
	state        State
	sequence     uint64
	registration string
	ledger       ledger
	skewed       bool
	isRegistered bool
}

// NewLoop returns a loop that has sent nothing yet.
func NewLoop(node Node, broker *brokerclient.Client, relaySecret string, log *slog.Logger) *Loop {
	return &Loop{
		node: node, broker: broker, credential: Credential(relaySecret), log: log,
		started: time.Now(), registered: make(chan struct{}), state: Starting, ledger: ledger{},
	}
}

// Registered is closed once a broker can place matches on the relay.
func (l *Loop) Registered() <-chan struct{} { return l.registered }

// Run reports until ctx ends, then says that the relay is stopping. It fails only if the secret or the pin is
// wrong from the start: a relay that has players outlasts anything a broker does.
func (l *Loop) Run(ctx context.Context) error {
	retry := firstRetry
	var complaint time.Time // when a failure was last logged; zero while reports succeed
	for {
		began := time.Now()
		more, err := l.beat(ctx)
		wait := Interval - time.Since(began)
		switch {
		case ctx.Err() != nil:
		case err == nil:
			if !complaint.IsZero() {
				l.log.Info("broker reached")
			}
			retry, complaint = firstRetry, time.Time{}
			if more {
				wait = min(wait, time.Millisecond) // a pause, so that no broker can make this loop spin
			}
		case l.state == Starting && misconfigured(err):
			return fmt.Errorf("register with the broker: %w", err)
		default:
			if time.Since(complaint) >= time.Minute {
				l.log.Warn("heartbeat failed; traffic is unaffected, and the relay keeps trying", "error", err)
				complaint = time.Now()
			}
			wait, retry = min(wait, retry), min(2*retry, lastRetry)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			l.sayFarewell(context.WithoutCancel(ctx))
			return nil
		}
	}
}

func misconfigured(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted || errors.Is(err, api.ErrUnauthorized) || errors.Is(err, pipe.ErrPinMismatch)
}

// beat sends one report and acts on the reply. It says whether another should follow at once.
func (l *Loop) beat(ctx context.Context) (more bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	l.ledger.record(l.node.Changes())
	sent := time.Now()
	matches, more := l.ledger.due(sent)
	reply, err := l.send(ctx, matches)
	if err != nil {
		return false, err
	}
	l.trust(reply, sent, time.Now())
	l.ledger.acknowledge(sent, matches)
	for _, match := range reply.Moved {
		l.node.Moved(match.Identity())
	}
	if reply.Registration != l.registration {
		l.registration = reply.Registration
		l.ledger.resendAll()
		more = true
	}
	if l.state == Starting {
		l.state = Ready
		return true, nil
	}
	if !l.isRegistered {
		l.isRegistered = true
		l.log.Info("registered with the broker")
		close(l.registered)
	}
	return more, nil
}

func (l *Loop) send(ctx context.Context, matches []Match) (Reply, error) {
	l.sequence++
	report := Report{Version: Version, Started: l.started, Sequence: l.sequence, State: l.state, Matches: matches}
	report.Relay, report.Connections = l.node.Describe()
	var reply Reply
	err := l.broker.Do(ctx, http.MethodPost, Path, l.credential, report, &reply)
	if err == nil && len(reply.Keys.Keys) == 0 {
		err = errors.New("the reply has no keys: check that the URL is a broker's")
	}
	return reply, err
}

// trust counts only the skew that is certain: the broker read its clock at some moment between sent and received.
func (l *Loop) trust(reply Reply, sent, received time.Time) {
	ahead := max(reply.Time.Sub(received), min(reply.Time.Sub(sent), 0))
	l.node.Trust(reply.Keys, ahead)
	skewed := ahead.Abs() > token.MaxSkew
	if skewed && !l.skewed {
		l.log.Error("tokens are refused until the broker's clock and this one agree: set both by NTP",
			"brokerAhead", ahead.Round(time.Second))
	}
	l.skewed = skewed
}

func (l *Loop) sayFarewell(ctx context.Context) {
	if l.state == Starting {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, farewellTimeout)
	defer cancel()
	l.state = Stopping
	if _, err := l.send(ctx, nil); err != nil {
		l.log.Debug("the broker was not told of the shutdown, and will notice the silence", "error", err)
	}
}
