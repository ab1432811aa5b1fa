package systemtest

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
)

// player is an SDK client on a machine of its own.
type player struct {
	w      *world
	name   string
	ip     string
	host   *simnet.Host
	client *sdk.Client
}

// player uses one transport, or the SDK's own choice if via is empty.
func (w *world) player(name, via string, adjust ...func(*sdk.Config)) *player {
	p := &player{w: w, name: name, ip: w.nextIP()}
	p.host = w.net.Host(p.ip)
	p.host.SetLink(nearby, nearby)
	config := sdk.Config{Network: p.host}
	if via != "" {
		config.Transports = append(config.Transports, clientTransport(p.host, via))
		config.NoSealedDatagrams = via != sealed && via != sealedQUIC
	}
	for _, f := range adjust {
		f(&config)
	}
	p.client = sdk.NewClient(config)
	w.Cleanup(func() { _ = p.client.Close() }) // tests end with links cut and backlogs unsent
	return p
}

func (w *world) nextIP() string {
	w.players++
	return fmt.Sprintf("198.18.%d.%d", w.players/250, 1+w.players%250)
}

func (p *player) join(name string) *member {
	p.w.Helper()
	return p.joinWith(p.w.ticket(p.name, name))
}

func (p *player) joinWith(ticket sdk.Ticket) *member {
	p.w.Helper()
	joined, err := p.client.Join(p.w.Context(), ticket)
	p.w.must(err)
	return &member{joined, p}
}

// refused makes a join that must fail for the given reason.
func (p *player) refused(ticket sdk.Ticket, want pipe.Reason) (message string) {
	p.w.Helper()
	_, err := p.client.Join(p.w.Context(), ticket)
	return p.w.wantCause(err, want)
}

func (p *player) unplug() { p.host.SetLink(simnet.Link{Down: true}, simnet.Link{Down: true}) }

func (p *player) plugIn() { p.host.SetLink(nearby, nearby) }

// member is a player in one pipe.
type member struct {
	*sdk.Pipe
	*player
}

// pair seats alice and bob in one pipe, and takes their events of each other's join.
func (w *world) pair(aliceVia, bobVia string) (alice, bob *member) {
	w.Helper()
	return w.meet(w.player("alice", aliceVia), w.player("bob", bobVia), "voice")
}

func (w *world) meet(first, second *player, name string) (a, b *member) {
	w.Helper()
	a, b = first.join(name), second.join(name)
	a.expect(sdk.EventJoined, second.name)
	b.expect(sdk.EventJoined, first.name)
	return a, b
}

// within returns the next event, unless none comes in time.
func (m *member) within(d time.Duration) (sdk.Event, bool) {
	if event, ok := m.Poll(); ok {
		return event, true
	}
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	for event := range m.Events(ctx) {
		return event, true
	}
	return sdk.Event{}, false
}

func (m *member) next() sdk.Event {
	m.w.Helper()
	event, ok := m.within(2 * time.Minute)
	if !ok {
		m.w.Fatalf("%s got no event", m.name)
	}
	return event
}

func (m *member) expect(kind sdk.EventKind, from string) sdk.Event {
	m.w.Helper()
	event := m.next()
	if event.Kind != kind || event.From != from {
		m.w.Fatalf("%s got %v from %q (%.20q, %v), want %v from %q",
			m.name, event.Kind, event.From, event.Data, event.Err, kind, from)
	}
	return event
}

// skipTo discards events until one of the kind.
func (m *member) skipTo(kind sdk.EventKind) sdk.Event {
	m.w.Helper()
	for {
		if event := m.next(); event.Kind == kind {
			return event
		}
	}
}

func (m *member) hears(from, text string) {
	m.w.Helper()
	if got := m.expect(sdk.EventMessage, from).Data; string(got) != text {
		m.w.Fatalf("%s heard %.40q, want %.40q", m.name, got, text)
	}
}

func (m *member) hearsNothing() {
	m.w.Helper()
	if event, ok := m.within(3 * time.Second); ok {
		m.w.Fatalf("%s got %v from %q (%.20q, %v), want nothing", m.name, event.Kind, event.From, event.Data, event.Err)
	}
}

func (m *member) says(text string) {
	m.w.Helper()
	m.w.must(m.Broadcast([]byte(text), pipe.Reliable))
}

// numbered is a payload that starts with a number and the time.
func numbered(n, size int) []byte {
	b := make([]byte, max(size, 16))
	binary.BigEndian.PutUint64(b, uint64(n))
	binary.BigEndian.PutUint64(b[8:], uint64(time.Now().UnixNano()))
	return b
}

func numberOf(b []byte) int { return int(binary.BigEndian.Uint64(b)) }

func ageOf(b []byte) time.Duration {
	return time.Since(time.Unix(0, int64(binary.BigEndian.Uint64(b[8:]))))
}

// speak sends numbered unreliable messages until it is stopped.
func (m *member) speak(interval time.Duration, size int) (stop func()) {
	return m.w.every(interval, func(n int) {
		if err := m.Broadcast(numbered(n, size), pipe.Unreliable); err != nil {
			m.w.Errorf("%s cannot speak: %v", m.name, err)
		}
	})
}

// flood sends numbered reliable messages as fast as they are taken, until it is stopped.
func (m *member) flood(size int) (stop func()) {
	return m.w.spawn(func(ctx context.Context) {
		for n := 0; ctx.Err() == nil; n++ {
			if err := m.SendMessage(ctx, sdk.Message{Data: numbered(n, size)}); err != nil && ctx.Err() == nil {
				m.w.Errorf("%s cannot flood: %v", m.name, err)
				return
			}
		}
	})
}

// recording is what a member has heard of numbered messages.
type recording struct {
	mu sync.Mutex
	heard
}

type heard struct {
	ages          map[string][]time.Duration // of unreliable messages, by sender
	reliableBytes int
	others        []sdk.Event
}

// record takes the member's events from now on, and fails the test if a reliable message is out of order.
func (m *member) record() *recording {
	r := &recording{heard: heard{ages: map[string][]time.Duration{}}}
	m.w.spawn(func(ctx context.Context) {
		expected := map[string]int{}
		for event := range m.Events(ctx) {
			r.mu.Lock()
			switch {
			case event.Kind != sdk.EventMessage:
				r.others = append(r.others, event)
			case event.Delivery != pipe.Reliable:
				r.ages[event.From] = append(r.ages[event.From], ageOf(event.Data))
			default:
				if n := numberOf(event.Data); n != expected[event.From] {
					m.w.Errorf("%s got reliable message %d from %s, want %d", m.name, n, event.From, expected[event.From])
				}
				expected[event.From] = numberOf(event.Data) + 1
				r.reliableBytes += len(event.Data)
			}
			r.mu.Unlock()
		}
	})
	return r
}

// take returns what was heard since the last call.
func (r *recording) take() heard {
	r.mu.Lock()
	defer r.mu.Unlock()
	taken := r.heard
	r.heard = heard{ages: map[string][]time.Duration{}}
	return taken
}

// wantVoice checks how many of a sender's unreliable messages came, and how old the oldest was.
func (w *world) wantVoice(h heard, from string, atLeast int, maxAge time.Duration) {
	w.Helper()
	ages := h.ages[from]
	if len(ages) < atLeast {
		w.Fatalf("%d messages came from %s, want at least %d", len(ages), from, atLeast)
	}
	w.Logf("%d messages came from %s, the oldest after %v", len(ages), from, slices.Max(ages))
	if oldest := slices.Max(ages); oldest > maxAge {
		w.Fatalf("a message from %s was %v old, want at most %v", from, oldest, maxAge)
	}
}
