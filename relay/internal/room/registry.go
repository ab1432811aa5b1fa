// Package room is the state of every Blitz room on one relay, as docs/room-protocol.md describes it.
//
// It has no sockets, goroutines or clock: messages and the time go in, and messages come out through each
// connection's [Link]. Forwarding locks one room. Everything else takes the registry's lock and then the room's.
package room

import (
	"bytes"
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/limit/limitflag"
	"github.com/culvert/culvert/internal/util/counter"
	"github.com/culvert/culvert/internal/util/deadline"
	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/relay/blitz"
)

// Link is a connection as a room sees it. No method blocks, or calls back into this package.
type Link interface {
	// Admit says that the connection has been let into a room. It is called once, from within its own [Conn.Handle].
	Admit(asHost bool)
	// Send copies head and body as one message. It refuses only what does not fit a packet and is not reliable.
	Send(channel blitz.Channel, head, body []byte) error
	// Backlog counts the reliable packets that are queued and not yet in flight, as [litenet.Packets] does.
	Backlog() int
	// NotifyBelow asks for one call of [Conn.Drained] once the backlog is under n.
	NotifyBelow(n int)
	// Pause holds the connection's reliable messages back, losing none, until Resume.
	Pause()
	Resume()
	// Close delivers what is queued and then final, if there is one, and hangs up.
	Close(final []byte)
	Addr() netip.AddrPort
}

// Watcher hears of departures. It is called with the registry locked.
type Watcher interface {
	ParticipantLeft(now time.Time, code string, participant uint64)
	RoomEnded(now time.Time, code string)
}

// Directory makes codes unique beyond this relay, and publishes listed rooms. It is called with the registry locked.
type Directory interface {
	// Take returns a code for a new room, which is that room's until Release.
	Take() string
	// List publishes a room's details, or withdraws them if they are nil. Nobody changes them afterwards.
	List(code string, details *api.RoomDetails)
	Release(code string)
}

// Limits bound what connections can ask of a relay. All must be positive.
type Limits struct {
	MaxRooms int
	// Refused, which may be nil, hears of each room that is one too many.
	Refused limitflag.Refused
	// RoleTimeout is how long a connection may be neither host nor client.
	RoleTimeout time.Duration
	// MaxFailedJoins is how many refused requests close a connection.
	MaxFailedJoins int
	// MaxMetadataSize is the most bytes in one room's metadata keys and values.
	MaxMetadataSize int
	// ClientRate is the most unreliable and sequenced bytes a second from one client to its host.
	ClientRate int
	// A recipient's backlog, in packets, at which unreliable data is dropped, and past which a client is closed.
	// Of a host's backlog, only the sender's own share counts.
	DropBacklog, CloseBacklog int
}

// Registry holds the rooms. It is safe for concurrent use.
type Registry struct {
	limits    Limits
	watcher   Watcher   // may be nil
	directory Directory // may be nil
	log       *slog.Logger
	drops     counter.ByReason[dropReason]
	alarm     wait.Signal

	mu       sync.Mutex
	rooms    map[string]*room  // by code
	closes   map[string]uint64 // by reason
	ended    Traffic           // of the rooms that have ended
	draining bool
	timeouts deadline.Queue[func(now time.Time)]
}

// NewRegistry returns a registry with no rooms. The watcher and the directory may be nil.
func NewRegistry(limits Limits, watcher Watcher, directory Directory, log *slog.Logger) *Registry {
	return &Registry{
		limits: limits, watcher: watcher, directory: directory, log: log,
		alarm: wait.NewSignal(), rooms: map[string]*room{},
		closes: map[string]uint64{},
	}
}

// SetDraining refuses new rooms, or allows them again. Rooms that exist still take joins and host claims.
func (g *Registry) SetDraining(draining bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.draining = draining
}

// Len counts the rooms.
func (g *Registry) Len() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.rooms)
}

// Alarm receives when Tick may be due sooner than it last said.
func (g *Registry) Alarm() <-chan struct{} { return g.alarm }

// Tick ends what has timed out, and says when it is next due. The zero time means not until Alarm.
func (g *Registry) Tick(now time.Time) (next time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.expire(now)
}

func (g *Registry) expire(now time.Time) (next time.Time) {
	for g.timeouts.Due(now) {
		g.timeouts.Pop()(now)
	}
	return g.timeouts.Next()
}

// timeout is what happens at a time, with the registry locked, unless it is cancelled.
type timeout = deadline.Entry[func(now time.Time)]

func (g *Registry) schedule(t *timeout, at time.Time, do func(now time.Time)) {
	t.Value = do
	if first := g.timeouts.Set(t, at); first {
		g.alarm.Raise()
	}
}

func (g *Registry) cancel(t *timeout) { g.timeouts.Set(t, time.Time{}) }

// find matches a code in any ASCII case.
func (g *Registry) find(code []byte) *room {
	if len(code) != blitz.CodeLength {
		return nil
	}
	var upper [blitz.CodeLength]byte
	for i, c := range code {
		if 'a' <= c && c <= 'z' {
			c -= 'a' - 'A'
		}
		upper[i] = c
	}
	return g.rooms[string(upper[:])]
}

// add makes a room with an unused code.
func (g *Registry) add(capacity uint16, persistent bool) (*room, error) {
	switch {
	case g.draining:
		return nil, ErrDraining
	case len(g.rooms) >= g.limits.MaxRooms:
		g.limits.Refused.By(limitflag.Rooms)
		return nil, ErrTooManyRooms
	}
	r := &room{registry: g, capacity: capacity, persistent: persistent, listing: listing{plain: map[string]string{}}}
	if g.directory != nil {
		r.code = g.directory.Take()
	}
	for r.code == "" || g.rooms[r.code] != nil {
		r.code = NewCode()
	}
	g.rooms[r.code] = r
	g.log.Info("room created", "room", r.code, "persistent", persistent, "maximumClients", capacity)
	return r, nil
}

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b) // it never fails
	return b
}

// NewCode draws a room code at random.
func NewCode() string {
	code := randomBytes(blitz.CodeLength)
	for i, b := range code {
		code[i] = blitz.CodeAlphabet[int(b)%len(blitz.CodeAlphabet)] // 32 divides 256, so there is no bias
	}
	return string(code)
}

// token is a host token or a claim token. The empty one matches nothing.
type token []byte

func newToken() token { return fmt.Appendf(nil, "%X", randomBytes(blitz.TokenLength/2)) }

func (t token) matches(given []byte) bool {
	return len(t) > 0 && subtle.ConstantTimeCompare(t, given) == 1
}

func wellFormedCode(code []byte) bool {
	const anyCase = blitz.CodeAlphabet + "abcdefghjklmnpqrstuvwxyz"
	return len(code) == blitz.CodeLength && len(bytes.Trim(code, anyCase)) == 0
}

// InUse counts the rooms that have a host or a client.
func (g *Registry) InUse() (count int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, r := range g.rooms {
		if r.host != nil || len(r.clients) > 0 {
			count++
		}
	}
	return count
}
