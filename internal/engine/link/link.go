// Package link drives one connection, at either end: it reads frames for an endpoint, writes what is in an
// outbox at the pace the path allows, notices a dead peer, and closes with a reason. It owns all of the
// connection's goroutines and timers, so the hub needs none.
package link

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/culvert/culvert/internal/engine/drop"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/internal/turnstile"
	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
)

const (
	// Timeout is how long a peer may leave a ping unanswered. It outlasts a game's scene load.
	Timeout = 30 * time.Second
	// linger is how long the peer gets to read our Close frame and hang up.
	linger = 500 * time.Millisecond
)

// Endpoint is what a link delivers to. An error from either method closes the connection with that error.
type Endpoint interface {
	// Handle takes every frame but Ping, Pong and Close. The frame is borrowed until it returns.
	// Frames from the stream and frames from datagrams come on two goroutines.
	Handle(now time.Time, f frame.Frame) error
	// Tick does what is due, and says when to call it again.
	Tick(now time.Time) (next time.Time, err error)
}

// Link is one running connection.
type Link struct {
	// BeatInDatagrams, if set before Run, sends an empty datagram in each heartbeat too. One lost packet holds up the
	// stream for a round trip, which would pass for silence where that is judged finely.
	BeatInDatagrams bool

	conn      transport.Conn
	datagrams transport.DatagramConn // nil if the transport has none
	box       *outbox.Outbox
	heartbeat time.Duration
	origin    time.Time

	bytesIn, bytesOut atomic.Uint64
	turns             turnstile.Reader // the stream reader's own
	nextBurst         *time.Timer      // the writer's own, as is the next
	datagramAt        time.Time        // when the last heartbeat went in a datagram

	heardAt atomic.Int64 // since origin
	cause   atomic.Pointer[pipe.Error]
	closing chan struct{} // closed once cause is set

	mu      sync.Mutex
	flight  flight
	blocked bool       // the writer has data, and waits for a pong
	beat    bool       // a heartbeat is due
	pong    frame.Pong // the answer that we owe, if its ID is not 0
}

// New returns a link that pings at least once in each heartbeat.
func New(conn transport.Conn, box *outbox.Outbox, heartbeat time.Duration) *Link {
	now := time.Now()
	datagrams, _ := conn.(transport.DatagramConn)
	if reporter, ok := conn.(transport.DropReporter); ok {
		reporter.OnDatagramDrop(func() { box.Drops.Add(drop.Backlog) })
	}
	return &Link{
		conn: conn, datagrams: datagrams, box: box, heartbeat: heartbeat,
		origin: now, closing: make(chan struct{}), flight: newFlight(now),
	}
}

// Run serves the connection until it ends, and returns why. When ctx ends, it closes with the given cause.
func (l *Link) Run(ctx context.Context, endpoint Endpoint, whenDone *pipe.Error) *pipe.Error {
	var workers sync.WaitGroup
	hungUp, flooded := make(chan struct{}), make(chan struct{})
	workers.Go(func() {
		if l.readStream(endpoint) {
			close(hungUp)
		}
	})
	if l.datagrams != nil {
		workers.Go(func() {
			if l.readDatagrams(endpoint) {
				close(flooded)
			}
		})
	}
	workers.Go(l.write)

	timer := time.NewTimer(wait.Soon)
	defer timer.Stop()
	for l.cause.Load() == nil {
		select {
		case <-timer.C:
			timer.Reset(l.tick(time.Now(), endpoint))
		case <-ctx.Done():
			l.fail(whenDone)
		case <-l.closing:
		}
	}

	// Closing a transport discards what it has not sent, so the peer closes first.
	timer.Reset(linger)
	select {
	case <-hungUp:
	case <-timer.C:
	case <-flooded: // a stream stops when it is not read, but datagrams cost as much as ever
	}
	_ = l.conn.Close() // the cause is settled, and nothing is left to do about an error
	workers.Wait()
	return l.cause.Load()
}

// tick returns the time until the next one.
func (l *Link) tick(now time.Time, endpoint Endpoint) time.Duration {
	overdue := l.Unanswered(now)
	l.mu.Lock()
	untilBeat := l.heartbeat - now.Sub(l.flight.last.at)
	if untilBeat <= l.heartbeat/8 {
		untilBeat = l.heartbeat
		// Nothing may precede the answer to the peer's first frame.
		if l.beat = l.heardAt.Load() != 0; l.beat {
			l.box.Wake()
		}
	}
	l.mu.Unlock()

	if overdue >= Timeout {
		cause := pipe.ErrTimeout.Errorf("no answer for %v: check the network, and that the peer still reads", Timeout)
		cause.Temporary = true
		l.fail(cause)
	}
	next, err := endpoint.Tick(now)
	if err = errors.Join(err, l.box.Err()); err != nil {
		l.fail(err)
	}
	return min(next.Sub(now), untilBeat)
}

// fail starts to close the link. The first cause stands; one without a reason is the transport's.
func (l *Link) fail(err error) {
	cause, ok := errors.AsType[*pipe.Error](err)
	if !ok {
		cause = &pipe.Error{Reason: pipe.ErrConnectionLost, Message: err.Error(), Temporary: true}
	}
	if l.cause.CompareAndSwap(nil, cause) {
		close(l.closing)
		l.box.Wake()
	}
}

// AwaitCause returns why the link is closing as soon as that is known, which is before Run returns.
func (l *Link) AwaitCause() *pipe.Error {
	<-l.closing
	return l.cause.Load()
}

// Silence is how long nothing has come from the peer.
func (l *Link) Silence(now time.Time) time.Duration {
	return now.Sub(l.origin) - time.Duration(l.heardAt.Load())
}

// RTT is the smoothed round trip, or 0 before the first pong.
func (l *Link) RTT() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.flight.smoothed
}

// QueueDelay is how long the last ping waited on its way to the peer.
func (l *Link) QueueDelay() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.flight.queue
}

// LatestRTT is the last round trip that had none of this end's data to wait behind. It follows a change in the
// path sooner than RTT does.
func (l *Link) LatestRTT() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.flight.measured {
		return 0
	}
	return l.flight.base
}

// Unanswered is how long the peer has been silent, or has left a ping waiting. So it shows a cut in either direction.
func (l *Link) Unanswered(now time.Time) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return max(l.flight.overdue(now), l.Silence(now))
}
