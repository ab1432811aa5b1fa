package link

import (
	"io"
	"slices"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/internal/util/deadline"
	"github.com/culvert/culvert/pipe"
)

const heartbeat = 500 * time.Millisecond

// end is one link, and the endpoint above it.
type end struct {
	*Link
	box      *outbox.Outbox
	unread   []byte
	received []frame.Type
	refusal  error
}

func (e *end) Handle(_ time.Time, f frame.Frame) error {
	e.received = append(e.received, f.Type)
	return e.refusal
}

func (e *end) Tick(now time.Time) (time.Time, error) { return now.Add(time.Hour), nil }

// wire joins two ends with no delay, and steps them by hand.
type wire struct {
	now  time.Time
	a, b *end
	cut  bool
}

func newWire() *wire {
	w := &wire{now: time.Unix(1e9, 0), a: &end{box: outbox.New(outbox.Client)}, b: &end{box: outbox.New(outbox.Relay)}}
	for _, e := range []*end{w.a, w.b} {
		e.Link = New(w.now, Config{Endpoint: e, Outbox: e.box, Heartbeat: heartbeat, Datagrams: true})
	}
	outbox.Control(w.a.box, frame.Hello{MinVersion: 1, MaxVersion: 1})
	w.exchange()
	return w
}

// carry reports whether anything was written. The stream goes a byte at a time.
func (w *wire) carry(from, to *end) bool {
	var batch Batch
	if from.Transmit(w.now, &batch); !w.cut {
		for datagram := range batch.Packets {
			to.ReceiveDatagram(w.now, datagram)
		}
		for _, b := range batch.Stream {
			to.unread, _ = to.ReceiveStream(w.now, append(to.unread, b))
		}
	}
	return len(batch.Stream)+len(batch.Datagrams) > 0
}

func (w *wire) exchange() {
	for wrote := true; wrote; {
		wrote = w.carry(w.a, w.b)
		wrote = w.carry(w.b, w.a) || wrote
	}
}

// pass jumps from deadline to deadline, until the time is over or end a is done.
func (w *wire) pass(d time.Duration) (passed time.Duration) {
	began := w.now
	for !w.a.Done() {
		next := w.a.Deadline()
		if !w.b.Done() {
			next = deadline.Earlier(next, w.b.Deadline())
		}
		if next.After(began.Add(d)) {
			w.now = began.Add(d)
			break
		}
		w.now = next
		w.a.Link.Tick(w.now)
		w.b.Link.Tick(w.now)
		w.exchange()
	}
	return w.now.Sub(began)
}

func TestHeartbeatsKeepAnIdleLinkAndStayBelowItsEndpoint(t *testing.T) {
	w := newWire()
	w.pass(10 * Timeout)
	if w.a.Cause() != nil || w.a.Silence(w.now) > heartbeat || !slices.Equal(w.b.received, []frame.Type{frame.TypeHello}) {
		t.Errorf("closed by %v, silent for %v, and delivered %v", w.a.Cause(), w.a.Silence(w.now), w.b.received)
	}
}

func TestASilentPeerTimesOut(t *testing.T) {
	w := newWire()
	w.cut = true
	if passed := w.pass(time.Hour); passed < Timeout+Linger || passed > Timeout+heartbeat+Linger || w.a.Cause().Reason != pipe.ErrTimeout {
		t.Errorf("done after %v, with %v", passed, w.a.Cause())
	}
}

func TestAnEndpointsErrorReachesThePeer(t *testing.T) {
	w := newWire()
	w.b.refusal = pipe.ErrRateLimited.Errorf("too much")
	outbox.Control(w.a.box, frame.Leave{Channel: 1})
	w.exchange()
	if cause := w.a.Cause(); !w.a.Done() || !cause.Remote || cause.Reason != pipe.ErrRateLimited || w.b.Done() {
		t.Fatalf("the peer heard %v, and the closer must wait for it to hang up", cause)
	}
	if w.b.ReadFailed(w.now, io.EOF); !w.b.Done() || w.b.Cause().Reason != pipe.ErrRateLimited {
		t.Errorf("the closer ended with %v", w.b.Cause())
	}
}

func TestAFailedWriteWaitsForThePeersReason(t *testing.T) {
	w := newWire()
	w.a.WriteFailed(w.now, io.ErrClosedPipe)
	w.pass(Linger / 2)
	w.b.Close(w.now, pipe.ErrShutdown.Errorf("stopping"))
	if w.exchange(); w.a.Cause().Reason != pipe.ErrShutdown {
		t.Errorf("got %v", w.a.Cause())
	}

	w = newWire()
	w.a.WriteFailed(w.now, io.ErrClosedPipe)
	if passed := w.pass(time.Hour); passed != 2*Linger || w.a.Cause().Reason != pipe.ErrConnectionLost {
		t.Errorf("with no reason: done after %v, with %v", passed, w.a.Cause())
	}
}

func TestUnreliableMessagesShareDatagramsAndOthersMayNotUseThem(t *testing.T) {
	w := newWire()
	channel := w.a.box.Open(1)
	for seq := range uint64(3) {
		message := outbox.NewMessage(frame.Data{Delivery: pipe.Unreliable, Payload: make([]byte, 400)}, nil)
		channel.Push(w.now, "", message, seq+1)
		message.Release(w.now)
	}
	var batch Batch
	w.a.Transmit(w.now, &batch)
	if datagrams := slices.Collect(batch.Packets); len(datagrams) != 2 || len(datagrams[0]) != 2*len(datagrams[1]) {
		t.Errorf("three messages took %d datagrams", len(datagrams))
	}
	if w.b.ReceiveDatagram(w.now, frame.Leave{Channel: 1}.Append(nil)); w.b.Cause().Reason != pipe.ErrProtocol {
		t.Errorf("a Leave in a datagram gave %v", w.b.Cause())
	}
}
