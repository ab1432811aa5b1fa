package roomsocket

import (
	"io"
	"time"

	"github.com/gorilla/websocket"

	"github.com/culvert/culvert/internal/limit/memory"
	"github.com/culvert/culvert/internal/net/litenet"
	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/relay/blitz"
	"github.com/culvert/culvert/relay/internal/turnstile"
)

// keptBuffer holds any message of one packet. A longer one has a buffer of its own.
const keptBuffer = 1536

// reader is the goroutine that reads.
type reader struct {
	*conn
	buffer   []byte
	turns    turnstile.Reader
	reserved int       // of the shared budget, for the message being read
	gainBy   time.Time // when that message must have grown by memory.Unreserved; zero without one
	// staleUntil is the end of a long wait. What precedes the answer to a ping of that time has waited too.
	staleUntil time.Time
}

func newReader(c *conn) *reader {
	r := &reader{conn: c, buffer: make([]byte, 0, keptBuffer)}
	r.turns.Turnstile = c.server.config.Turnstile
	c.ws.SetPingHandler(r.onPing)
	c.ws.SetPongHandler(r.onPong)
	c.ws.SetCloseHandler(func(int, string) error { return nil }) // the writer answers
	return r
}

func (r *reader) run() {
	for !wait.IsClosed(r.ending) {
		if err := r.takeMessage(); err != nil {
			r.end(reasonFor(err, reasonTimeout))
		}
	}
	discardUntilClosed(r.ws)
}

func (r *reader) takeMessage() error {
	r.heard()
	kind, source, err := r.ws.NextReader()
	switch {
	case err != nil:
		return err
	case kind != websocket.BinaryMessage:
		return reasonText
	}
	defer r.release()
	message, err := r.readAll(source)
	switch {
	case err == nil:
		r.route(message)
	case r.reserved > 0:
		return reasonFor(err, reasonStalled)
	}
	return err
}

// readAll's result is borrowed until its next call.
func (r *reader) readAll(source io.Reader) ([]byte, error) {
	limit := r.server.config.MaxMessageSize
	if !r.admitted {
		limit = min(limit, r.server.config.MaxUnadmittedSize)
	}
	for message := r.buffer; ; {
		if len(message) > memory.Unreserved && r.reserved == 0 {
			if reserved := r.reserve(limit); !reserved {
				return nil, reasonClosed
			}
		}
		if len(message) == cap(message) {
			most := max(memory.Unreserved, r.reserved) + 1 // the byte past a limit shows that it is passed
			message = append(make([]byte, 0, min(2*len(message), most)), message...)
		}
		r.heard()
		n, err := source.Read(message[len(message):min(cap(message), len(message)+turnstile.Turn)])
		r.turns.Took(n)
		before := len(message)
		message = message[:before+n]
		switch {
		case len(message) > limit:
			return nil, reasonTooLarge
		case err == io.EOF:
			return message, nil
		case err != nil:
			return nil, err
		case r.reserved > 0 && len(message)/memory.Unreserved > before/memory.Unreserved:
			r.gainBy = time.Now().Add(r.server.config.Timeout)
		}
	}
}

// reserve waits for the memory that a large message can need. It first waits out a pause, so that none is kept idle.
func (r *reader) reserve(size int) bool {
	try := func() bool {
		if r.holding() {
			return false
		}
		return r.memory.Reserve(size)
	}
	if reserved := r.await(try); !reserved {
		return false
	}
	r.reserved, r.gainBy = size, time.Now().Add(r.server.config.Timeout)
	return true
}

func (r *reader) release() {
	if r.reserved > 0 {
		r.memory.Release(r.reserved)
		r.reserved, r.gainBy = 0, time.Time{}
	}
}

func (r *reader) route(message []byte) {
	switch channel := r.channelOf(message); {
	case channel == blitz.Reliable:
		if !r.hold(message) {
			r.deliver(channel, message)
		}
	case len(message) > litenet.MaxUnfragmented(litenet.Mode(channel)):
		r.server.drops.Add(dropOversized)
	case !r.staleUntil.IsZero():
		r.server.drops.Add(dropStale)
	default:
		r.deliver(channel, message)
	}
}

// channelOf stands in for LiteNetLib's mode. What names no channel is reliable, and is the room's to judge.
func (r *reader) channelOf(message []byte) blitz.Channel {
	at := blitz.ClientDataHeaderSize - 1
	if r.asHost {
		at = blitz.HostDataHeaderSize - 1
	}
	if blitz.TypeOf(message) != blitz.TypeData || len(message) <= at || blitz.Channel(message[at]) > blitz.UnreliableSequenced {
		return blitz.Reliable
	}
	return blitz.Channel(message[at])
}

// heard puts off the timeout. A trickle, or pongs alone, must not keep a large message's memory.
func (r *reader) heard() {
	deadline := r.gainBy
	if deadline.IsZero() {
		deadline = time.Now().Add(r.server.config.Timeout)
	}
	_ = r.ws.SetReadDeadline(deadline) // a dead socket fails the read too
}

func (r *reader) onPing(data string) error {
	r.heard()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pong = append([]byte{}, data...)
	r.wakeWriter.Raise()
	return nil
}

func (r *reader) onPong(data string) error {
	r.heard()
	r.mu.Lock()
	defer r.mu.Unlock()
	if sent := r.flight.pong(time.Now(), []byte(data)); !sent.Before(r.staleUntil) {
		r.staleUntil = time.Time{}
	}
	r.wakeWriter.Raise()
	return nil
}
