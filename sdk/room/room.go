// Package room hosts and joins rooms of the Blitz protocol, on Culvert or on Blitz Relay. A room is a star: its
// clients talk to the host alone, and the host to any of them.
package room

import (
	"context"
	"encoding"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/culvert/culvert/internal/net/litenet"
	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/relay/blitz"
	"github.com/culvert/culvert/sdk/internal/inbox"
)

// closeTimeout is how long Close waits for the relay to acknowledge what was sent.
const closeTimeout = 5 * time.Second

var (
	// ErrRejected says that the relay turned the connection down: the key is wrong, or the relay is full.
	ErrRejected = errors.New("connection rejected: the key is wrong, or the relay is full")
	// ErrNoHost refuses a message while the room is between hosts. The relay would discard it, reliable or not.
	ErrNoHost = errors.New("the room has no host for now")
	// ErrPromotionDeclined is why a room with [Config.DeclinePromotion] closes when it is asked to host.
	ErrPromotionDeclined = errors.New("left the room rather than become its host")
)

// Config says which relay to use. Address and Key are required.
type Config struct {
	// Address is the relay's host and UDP port, which is usually 7770.
	Address string
	// Key is the relay's connection key.
	Key string
	// APIURL is the relay's room API, for a host's calls. The default is http:// on port 7771 of Address's host.
	APIURL string
	// Network carries everything. The default is the system's.
	Network transport.Network
	// DeclinePromotion makes a client leave when it is asked to host, so that the next is asked at once.
	// The protocol has no way to refuse and stay.
	DeclinePromotion bool
}

// Room is a place in a room, as its host or as a client. It stays valid when a client becomes the host, and is safe
// for concurrent use.
type Room struct {
	config  Config
	hangUp  context.CancelFunc // ends the connection, and with it run
	entered chan struct{}      // closed when the relay first grants a role
	done    chan struct{}      // closed as run returns

	mu        sync.Mutex
	changed   sync.Cond     // the backlog has shrunk, or what a sender found may no longer hold
	peer      *litenet.Peer // the latest connection, or nil before the first
	role      role
	hostAway  bool
	code      string
	hostToken string
	clients   map[int32]bool
	inbox     inbox.Inbox[Event]
	err       error
	drained   bool // the relay has acknowledged everything since Close began
}

type role uint8

const (
	roleNone      role = iota // the first request is unanswered
	roleClient                // with or without a host
	roleCandidate             // promoted, and waiting for the relay to close the old connection
	roleClaimant              // the claim is unanswered
	roleHost
)

// Host makes a room for up to maximumClients clients, which ends when its host leaves. The context bounds this call
// alone. A refusal matches [ErrRejected] or a [blitz.ErrorCode], and silence [pipe.ErrUnreachable].
func Host(ctx context.Context, config Config, maximumClients int) (*Room, error) {
	if maximumClients < 1 || maximumClients > math.MaxUint16 {
		return nil, fmt.Errorf("host a room for %d clients: %w: use 1 to %d",
			maximumClients, blitz.ErrInvalidMaximumClients, math.MaxUint16)
	}
	r, err := enter(ctx, config, "", blitz.HostRegister{MaximumClients: uint16(maximumClients)})
	if err != nil {
		return nil, fmt.Errorf("host a room: %w", err)
	}
	return r, nil
}

// Join enters the room with this code, in any case, and fails as [Host] does. The first to enter a vacant
// persistent room is its host by the time Join returns, and its first event is [EventPromoted].
func Join(ctx context.Context, config Config, code string) (*Room, error) {
	r, err := enter(ctx, config, strings.ToUpper(code), blitz.ClientJoin{RoomCode: []byte(code)})
	if err != nil {
		return nil, fmt.Errorf("join room %.16q: %w", code, err)
	}
	return r, nil
}

func enter(ctx context.Context, config Config, code string, request encoding.BinaryAppender) (*Room, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	life, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	r := &Room{
		config: config, hangUp: hangUp, entered: make(chan struct{}), done: make(chan struct{}),
		code: code, clients: map[int32]bool{}, inbox: inbox.New[Event](unreadRoom),
	}
	r.changed.L = &r.mu
	go r.run(life, request)
	select {
	case <-r.entered:
	case <-r.done:
	case <-ctx.Done():
	}
	if wait.IsClosed(r.entered) {
		return r, nil
	}
	r.fail(ctx.Err())
	<-r.done
	return nil, r.Err()
}

// Code is what others join the room with, in upper case.
func (r *Room) Code() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.code
}

// IsHost reports whether this is the room's host. It may be ahead of the events that have been taken.
func (r *Room) IsHost() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.role == roleHost
}

// HostToken authorises the host's calls to the relay's room API, until it leaves. A client has none.
func (r *Room) HostToken() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.hostToken
}

// Clients lists a host's clients in order of id. It may be ahead of the events that have been taken.
// A client is never told of the others.
func (r *Room) Clients() []int32 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(maps.Keys(r.clients))
}

// Done is closed once the room has closed and its socket is free.
func (r *Room) Done() <-chan struct{} { return r.done }

// Err is why the room closed, or nil while it is open. Under errors.Is it matches:
//
//   - [pipe.ErrLeft] after Close;
//   - [pipe.ErrKicked] after a kick, or when the host of an ephemeral room has left, as a relay words both alike;
//   - a [blitz.ErrorCode], such as [blitz.ErrRoomClosed] or [blitz.ErrHostRemoved];
//   - [pipe.ErrTimeout], [pipe.ErrConnectionLost] or [pipe.ErrProtocol];
//   - [ErrPromotionDeclined], or an error of [Host] if a promotion failed.
//
// The Blitz Relay of July 2026 usually closes before it has sent its reason, which leaves [pipe.ErrConnectionLost].
func (r *Room) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

// Close hands the relay what was sent, says goodbye, and returns once the room's goroutines have ended. If reliable
// messages are unacknowledged after 5 s, or when the connection is lost, it leaves all the same and returns an error.
// It returns nil for a room that had closed already.
func (r *Room) Close() error {
	err := r.drain()
	r.hangUp()
	<-r.done
	return err
}

// drain refuses further messages, and waits for those queued. The connection's own close waits only for a moment.
func (r *Room) drain() error {
	deadline := time.AfterFunc(closeTimeout, r.hangUp)
	defer deadline.Stop()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err != nil {
		for !wait.IsClosed(r.done) { // another Close may be draining
			r.changed.Wait()
		}
		return nil
	}
	r.err = pipe.ErrLeft
	r.changed.Broadcast()
	if r.role != roleHost && r.role != roleClient || r.peer.Acknowledged() {
		return nil
	}
	r.peer.NotifyAcknowledged()
	for !r.drained && !wait.IsClosed(r.done) {
		r.changed.Wait()
	}
	if !r.drained {
		return pipe.ErrTimeout.Errorf("left before the relay had taken every reliable message")
	}
	return nil
}

// fail is end for a caller without the lock.
func (r *Room) fail(reason error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.end(reason)
}

// end closes the room. The first reason stands.
func (r *Room) end(reason error) {
	if r.err == nil {
		r.err = reason
	}
	r.hangUp()
	r.changed.Broadcast()
}
