package heartbeat

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/brokerclient"
	"github.com/culvert/culvert/internal/control/token"
	"github.com/culvert/culvert/internal/util/backoff"
	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/pipe"
)

const (
	// timeout abandons a report in time for another to arrive before the relay is called dead.
	timeout         = 2 * Interval
	stoppingTimeout = Interval / 2
	// A game server waits for each of its orders to be obeyed before it gives the next. So for one Interval after
	// an order that came with a heartbeat, and not through the open request, the relay asks for more this often.
	followUpInterval = 50 * time.Millisecond
	// maxInspected bounds the members in one snapshot, and about those in one report.
	maxInspected = 10_000
	// roomWeight counts a room as that many members, for its metadata.
	roomWeight = 1000
	// metadataPerMember is how many bytes of members' metadata count as one more member.
	metadataPerMember = 100
)

// retryBackoff is quick, so that a broker which has just started soon has its relays.
var retryBackoff = backoff.Exponential{First: 25 * time.Millisecond, Max: Interval / 2}

// Node is the relay that a [Loop] speaks for. One goroutine calls it.
type Node interface {
	// Describe says how the relay is reached, how full it is, and what it is fit for.
	Describe() (Description, State)
	// Changes returns the matches that have changed since the last call.
	Changes() []Match
	// Activity may be nil.
	Activity() ActivityLog
	// Directory is nil for a relay without rooms.
	Directory() Directory
	// Trust gives the broker's keys, and how far its clock is ahead.
	Trust(keys token.KeySet, ahead time.Duration)
	// ExpectApps says how many apps may come to share the relay.
	ExpectApps(count int)
	// Obey carries out any order that needs no answer. The methods below answer the others.
	Obey(Order)
	Members(instance string) []api.MatchMember
	// Room is nil if no room has the code.
	Room(code string) *RoomState
	// MatchesOf returns, by player, up to [MaxFound] matches that each is in.
	MatchesOf(players []string) map[string][]Match
}

// Loop sends one relay's heartbeats.
type Loop struct {
	node       Node
	broker     *brokerclient.Client
	credential atomic.Pointer[string]
	log        *slog.Logger
	started    time.Time
	registered chan struct{}
	flushes    chan chan<- error
	pushed     chan []Order
	answered   atomic.Pointer[time.Time] // when a report last succeeded

	// Owned by Run.
	state        State // Ready stands for whatever the node says
	sequence     uint64
	registration string
	ledger       ledger
	activity     activityCursor
	batch        int // the most matches in a report
	obeyed       uint64
	obeyedAt     time.Time // when an order that came with a heartbeat last changed something
	snapshots    []Snapshot
	searches     []Order
	skewed       bool
}

// NewLoop returns a loop that has sent nothing yet.
func NewLoop(node Node, broker *brokerclient.Client, relaySecret string, log *slog.Logger) *Loop {
	l := &Loop{
		node: node, broker: broker, log: log, started: time.Now(), registered: make(chan struct{}),
		flushes: make(chan chan<- error), pushed: make(chan []Order), state: Starting, ledger: ledger{}, batch: MaxMatches,
	}
	l.Rekey(relaySecret)
	return l
}

// Rekey changes the secret of later reports.
func (l *Loop) Rekey(relaySecret string) { l.credential.Store(new(Credential(relaySecret))) }

// InTouch reports whether a broker has answered lately enough to count the relay as alive.
func (l *Loop) InTouch() bool {
	answered := l.answered.Load()
	return answered != nil && time.Since(*answered) <= 3*Interval
}

// Flush sends a report now, and says whether the broker took it.
func (l *Loop) Flush(ctx context.Context) error {
	result := make(chan error, 1)
	select {
	case l.flushes <- result:
		return <-result
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Registered is closed once a broker can place matches on the relay.
func (l *Loop) Registered() <-chan struct{} { return l.registered }

// Run reports until ctx ends, then says that the relay is stopping. It fails only if the secret or the pin is
// wrong from the start: a relay that has players outlasts anything a broker does.
func (l *Loop) Run(ctx context.Context) error {
	// The request stays open until the broker has heard that the relay is stopping, or it would look like a crash.
	watchCtx, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stopWatching()
	description, _ := l.node.Describe()
	watching.Go(func() {
		select {
		case <-l.registered:
			l.watch(watchCtx, WatchRequest{RelayID: description.Relay.ID, Run: description.Relay.Run})
		case <-watchCtx.Done():
		}
	})

	retries := 0
	var warnedAt time.Time // when a failure was last logged; zero while reports succeed
	var flushed chan<- error
	for {
		began := time.Now()
		more, err := l.beat(ctx)
		if flushed != nil {
			flushed <- err
			flushed = nil
		}
		pause := Interval - time.Since(began)
		switch {
		case ctx.Err() != nil:
		case err == nil:
			if !warnedAt.IsZero() {
				l.log.Info("broker reached")
			}
			retries, warnedAt = 0, time.Time{}
			if more {
				pause = min(pause, time.Millisecond) // a pause, so that no broker can make this loop spin
			} else if time.Since(l.obeyedAt) < Interval {
				pause = min(pause, followUpInterval)
			}
		case l.state == Starting && misconfigured(err):
			return fmt.Errorf("register with the broker: %w", err)
		default:
			if time.Since(warnedAt) >= time.Minute {
				l.log.Warn("heartbeat failed; traffic is unaffected, and the relay keeps trying", "error", err)
				warnedAt = time.Now()
			}
			pause = min(pause, retryBackoff.Step(retries))
			retries++
		}
		select {
		case <-time.After(pause):
		case flushed = <-l.flushes:
		case orders := <-l.pushed:
			l.obey(orders, false)
		case <-ctx.Done():
			l.reportStopping(context.WithoutCancel(ctx))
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
	sent, directory := time.Now(), l.node.Directory()
	l.ledger.record(sent, l.node.Changes())
	report := Report{Snapshots: l.snapshots, Findings: l.find()}
	report.Matches, more = l.ledger.due(sent, l.batch)
	if directory != nil {
		var moreCodes bool
		report.Codes, moreCodes = directory.Due(sent)
		more = more || moreCodes
	}
	l.snapshots, l.searches = nil, nil // those who asked wait only briefly
	var moreActivity bool
	report.Activity, moreActivity = l.dueActivity(sent)
	reply, err := l.send(ctx, report)
	more = l.activity.acknowledge(report.Activity, reply) && moreActivity || more
	if errors.Is(err, context.DeadlineExceeded) {
		l.batch = max(l.batch/4, 1) // a report that is too much for a slow store must not be tried for ever
	}
	if err != nil {
		return false, err
	}
	if time.Since(sent) < timeout/4 {
		l.batch = min(2*l.batch, MaxMatches)
	}
	l.trust(reply, sent, time.Now())
	l.ledger.acknowledge(sent, report.Matches)
	if directory != nil {
		directory.Acknowledge(sent, report.Codes, reply.Taken)
	}
	more = l.obey(reply.Orders, true) || more
	if reply.Registration != l.registration {
		l.registration, more = reply.Registration, true
		if l.ledger.resendAll(); directory != nil {
			directory.ResendAll()
		}
	}
	if l.state == Starting {
		l.state = Ready
		return true, nil
	}
	l.answered.Store(&sent)
	if !wait.IsClosed(l.registered) {
		l.log.Info("registered with the broker")
		close(l.registered)
	}
	return more, nil
}

// obey reports whether the broker should hear of the result at once.
func (l *Loop) obey(orders []Order, followUp bool) (news bool) {
	inspected := 0
	for _, order := range orders {
		if order.Serial != 0 && order.Serial <= l.obeyed {
			continue
		}
		switch {
		case order.Action == Check:
		case order.Action == Find:
			l.searches = append(l.searches, order)
		case order.Action != Inspect && order.Action != InspectRoom:
			l.node.Obey(order)
			if order.Serial != 0 && followUp {
				l.obeyedAt = time.Now()
			}
		case inspected >= maxInspected:
			return true // the rest come again in the next reply
		case order.Action == InspectRoom:
			inspected += roomWeight
			l.snapshots = append(l.snapshots,
				Snapshot{Instance: RoomInstance(order.Code), Serial: order.Serial, Room: l.node.Room(order.Code)})
		default:
			members := l.node.Members(order.Match.Instance)
			members = members[:min(len(members), maxInspected)]
			inspected += len(members) + trimMetadata(members)/metadataPerMember
			l.snapshots = append(l.snapshots, Snapshot{Instance: order.Match.Instance, Serial: order.Serial, Members: members})
		}
		l.obeyed, news = max(l.obeyed, order.Serial), news || order.Serial != 0
	}
	return news
}

// trimMetadata keeps a snapshot within a report by leaving out metadata past the first MB. It returns the bytes kept.
func trimMetadata(members []api.MatchMember) (kept int) {
	for i := range members {
		if kept+len(members[i].Metadata) > maxInspected*metadataPerMember {
			members[i].Metadata = ""
		}
		kept += len(members[i].Metadata)
	}
	return kept
}

// find answers all searches at once, since the relay must look at every member to answer any.
func (l *Loop) find() (findings []Finding) {
	if len(l.searches) == 0 {
		return nil
	}
	var players []string
	for _, search := range l.searches {
		players = append(players, search.Player)
	}
	found := l.node.MatchesOf(players)
	for _, search := range l.searches {
		findings = append(findings, Finding{Serial: search.Serial, Matches: found[search.Player]})
	}
	return findings
}

func (l *Loop) send(ctx context.Context, report Report) (Reply, error) {
	l.sequence++
	report.Version, report.Started, report.Sequence, report.Obeyed = Version, l.started, l.sequence, l.obeyed
	if report.Description, report.State = l.node.Describe(); l.state != Ready {
		report.State = l.state
	}
	var reply Reply
	err := l.broker.Do(ctx, http.MethodPost, Path, *l.credential.Load(), report, &reply)
	if err == nil && len(reply.Keys.Keys) == 0 {
		err = errors.New("the reply has no keys: check that the URL is a broker's")
	}
	return reply, err
}

// trust counts only the skew that is certain: the broker read its clock at some moment between sent and received.
func (l *Loop) trust(reply Reply, sent, received time.Time) {
	ahead := max(reply.Time.Sub(received), min(reply.Time.Sub(sent), 0))
	l.node.Trust(reply.Keys, ahead)
	l.node.ExpectApps(reply.Apps)
	skewed := ahead.Abs() > token.MaxSkew
	if skewed && !l.skewed {
		l.log.Error("tokens are refused until the broker's clock and this one agree: set both by NTP",
			"brokerAhead", ahead.Round(time.Second))
	}
	l.skewed = skewed
}

func (l *Loop) reportStopping(ctx context.Context) {
	if l.state == Starting {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, stoppingTimeout)
	defer cancel()
	l.state = Stopping
	if log := l.node.Activity(); log != nil {
		log.CountAll(time.Now())
	}
	for more := true; more; {
		var report Report
		report.Activity, more = l.dueActivity(time.Now())
		reply, err := l.send(ctx, report)
		if more = l.activity.acknowledge(report.Activity, reply) && more; err != nil {
			l.log.Debug("the broker was not told of the shutdown, and will notice the silence", "error", err)
		}
	}
}
