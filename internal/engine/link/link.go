// Package link is one end of a connection, as a state machine. Bytes from the peer and the time go in. Frames for an
// endpoint, bytes to write and the next deadline come out. It sends what is in an outbox at the rate that the path
// allows, notices a dead peer, and closes with a reason. It has no socket, goroutine or clock: a driver has those.
package link

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/internal/util/deadline"
	"github.com/culvert/culvert/pipe"
)

const (
	// Timeout is how long a peer may leave a ping unanswered. It outlasts a game's scene load.
	Timeout = 30 * time.Second
	// Linger is how long the peer gets to read our Close frame and hang up.
	Linger = 500 * time.Millisecond
)

// Endpoint is what a link delivers to. An error from either method closes the connection with that error.
type Endpoint interface {
	// Handle takes every frame but Ping, Pong and Close. The frame is borrowed until it returns.
	// Frames from the stream and frames from datagrams may come on two goroutines.
	Handle(now time.Time, f frame.Frame) error
	// Tick does what is due, and says when to call it again.
	Tick(now time.Time) (next time.Time, err error)
}

// Config describes one end of a connection.
type Config struct {
	Endpoint Endpoint
	// Outbox holds what to send. Its writer is woken whenever [Link.Transmit] may have something new.
	Outbox *outbox.Outbox
	// Heartbeat is the longest time between two pings in the stream. If they are set, IdleHeartbeat takes its place
	// while nothing flows, and SleepingHeartbeat while a sealed path carries the heartbeats.
	Heartbeat, IdleHeartbeat, SleepingHeartbeat time.Duration
	// Datagrams says that the transport has them.
	Datagrams bool
	// BeatInDatagrams sends an empty datagram in each heartbeat too. One lost packet holds up the stream for a round
	// trip, which would pass for silence where that is judged finely.
	BeatInDatagrams bool
	// Closing, if set, is told the cause as soon as it is known, with none of the link's locks held.
	Closing func(cause *pipe.Error)
}

// Link is safe for concurrent use, but calls of any one method that takes the time must not overlap.
type Link struct {
	origin                 time.Time
	cause                  atomic.Pointer[pipe.Error]
	activeAt               moment // when the last frame other than a heartbeat came or went
	wroteAt                moment // when the last such frame went to the transport
	heardAt, streamHeardAt moment // the first by any way
	askedAt                moment // when the first ping since heardAt was due
	done                   atomic.Bool
	path                   atomic.Pointer[Path]
	config                 Config

	// What has come from the peer since the link began to close.
	discardedStream, discardedDatagrams int

	mu         sync.Mutex
	flight     flight
	blocked    bool       // there is data to send, and it waits for a pong
	beat       bool       // a heartbeat is due
	pong       frame.Pong // the answer that we owe, if its ID is not 0
	beatAt     time.Time  // when the last one was
	datagramAt time.Time  // when the last heartbeat went in a datagram
	writeErr   error
	writesOver bool // Close has been sent, or nothing can be

	// The deadlines, of which only the first is never zero.
	tickAt time.Time // the endpoint's
	wakeAt time.Time // when the streams' next burst may leave
	failAt time.Time // when writeErr becomes the cause
	doneAt time.Time
}

// New returns a link whose first deadline is now.
func New(now time.Time, config Config) *Link {
	return &Link{config: config, origin: now, flight: newFlight(now), tickAt: now, beatAt: now}
}

// Deadline is when [Link.Tick] is next due. Any other call that takes the time may bring it forward.
func (l *Link) Deadline() time.Time {
	pathAt := l.path.Load().nextTick()
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.doneAt.IsZero() {
		return l.doneAt
	}
	next := l.tickAt
	for _, at := range [...]time.Time{l.nextBeat(), l.timeOf(&l.heardAt).Add(Timeout), l.wakeAt, l.failAt, pathAt} {
		next = deadline.Earlier(next, at)
	}
	return next
}

// Tick does what is due.
func (l *Link) Tick(now time.Time) {
	l.mu.Lock()
	if deadline.Reached(now, l.wakeAt) {
		l.wakeAt = time.Time{}
		l.config.Outbox.Wake()
	}
	lingered, writeFailed, endpointDue := deadline.Reached(now, l.doneAt), deadline.Reached(now, l.failAt), deadline.Reached(now, l.tickAt)
	l.mu.Unlock()

	switch {
	case lingered:
		l.done.Store(true)
	case l.Cause() != nil:
	case writeFailed:
		l.Close(now, l.writeErr)
	default:
		l.path.Load().tick(now)
		l.checkPeer(now)
		if endpointDue {
			l.tickEndpoint(now)
		}
	}
}

func (l *Link) tickEndpoint(now time.Time) {
	next, err := l.config.Endpoint.Tick(now)
	if err != nil {
		l.Close(now, err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tickAt = next
}

// Close starts to close the link. The first cause stands; one without a reason is the transport's. Closing a
// transport discards what it has not sent, so the link is done only when the peer has hung up or had time to.
func (l *Link) Close(now time.Time, err error) {
	cause, ok := errors.AsType[*pipe.Error](err)
	if !ok {
		cause = &pipe.Error{Reason: pipe.ErrConnectionLost, Message: err.Error(), Temporary: true}
	}
	l.mu.Lock()
	first := l.cause.CompareAndSwap(nil, cause)
	if first {
		l.doneAt = now.Add(Linger)
	}
	l.mu.Unlock()
	if !first {
		return
	}
	if l.config.Outbox.Wake(); l.config.Closing != nil {
		l.config.Closing(cause)
	}
}

// ReadFailed says that the transport's stream has ended.
func (l *Link) ReadFailed(now time.Time, err error) {
	l.Close(now, err)
	l.done.Store(true)
}

// WriteFailed closes the link after a moment, since a peer that hung up may have said why.
func (l *Link) WriteFailed(now time.Time, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.writesOver {
		l.writesOver, l.writeErr, l.failAt = true, err, now.Add(Linger)
	}
}

// Cause is why the link is closing, or nil.
func (l *Link) Cause() *pipe.Error { return l.cause.Load() }

// Done reports whether the transport should be closed now.
func (l *Link) Done() bool { return l.done.Load() }
