package link

import (
	"errors"
	"io"
	"sync"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/pipe"
)

// A quiet connection reads into a small buffer of its own, and borrows a large one while reads fill that.
const (
	smallBuffer = 2 << 10
	largeBuffer = 2 * frame.MaxBodySize
)

var largeBuffers = sync.Pool{New: func() any { return new([largeBuffer]byte) }}

// maxDiscard is how much a closing link reads in the hope of a hang-up. A datagram costs leastDiscard however small.
const maxDiscard, leastDiscard = 64 << 10, 512

// readStream reports whether the peer has hung up or said that it will, or the transport is closed.
func (l *Link) readStream(endpoint Endpoint) (ended bool) {
	small := make([]byte, smallBuffer)
	buf, filled := small, 0
	for discarded := 0; discarded < maxDiscard; {
		n, readErr := l.conn.Read(buf[filled:])
		filled += n
		l.bytesIn.Add(uint64(n))
		rest, peerClosed := l.handleStream(buf[:filled], endpoint)
		if readErr != nil {
			l.fail(readErr)
		}
		if readErr != nil || peerClosed {
			return true
		}
		if l.turns.Took(n); l.cause.Load() != nil {
			discarded += n
		}
		switch {
		case filled == smallBuffer && len(buf) == smallBuffer:
			buf = largeBuffers.Get().(*[largeBuffer]byte)[:]
		case filled < smallBuffer && len(buf) == largeBuffer && len(rest) == 0:
			largeBuffers.Put((*[largeBuffer]byte)(buf))
			buf = small
		}
		filled = copy(buf, rest)
	}
	return false
}

// handleStream handles the whole frames in b. While closing it discards them, only to see the peer hang up.
func (l *Link) handleStream(b []byte, endpoint Endpoint) (rest []byte, peerClosed bool) {
	now := time.Now()
	for l.cause.Load() == nil {
		f, next, err := frame.Next(b)
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return b, false
		}
		if err == nil {
			b, err = next, l.handle(now, f, endpoint)
		}
		if err != nil {
			l.fail(err)
			return nil, l.cause.Load().Remote
		}
		if l.heard(now) {
			l.beatNow() // learn the round trip before there is data to pace
		}
	}
	return nil, false
}

func (l *Link) handle(now time.Time, f frame.Frame, endpoint Endpoint) error {
	switch f.Type {
	case frame.TypePing:
		return l.handlePing(now, f.Body)
	case frame.TypePong:
		return l.handlePong(now, f.Body)
	case frame.TypeClose:
		closed, err := frame.ParseClose(f.Body)
		if err != nil {
			return err
		}
		return closed.Cause
	}
	return endpoint.Handle(now, f)
}

func (l *Link) handlePing(now time.Time, body []byte) error {
	ping, err := frame.ParsePing(body)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pong = frame.Pong{ID: ping.ID, ReadAt: now.Sub(l.origin)}
	l.box.Wake()
	return nil
}

func (l *Link) handlePong(now time.Time, body []byte) error {
	pong, err := frame.ParsePong(body)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.flight.answered(now, pong) {
		return pipe.ErrProtocol.Errorf("Pong %d answers no Ping that is waiting", pong.ID)
	}
	if l.blocked {
		l.box.Wake()
	}
	return nil
}

// heard notes word from the peer, and reports whether it is the first.
func (l *Link) heard(now time.Time) bool {
	return l.heardAt.Swap(int64(max(now.Sub(l.origin), 1))) == 0
}

func (l *Link) beatNow() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.beat = true
	l.box.Wake()
}

// readDatagrams leaves a failed transport for readStream to report, as the stream may hold the peer's reason.
// It reports whether they went on flooding a closing link.
func (l *Link) readDatagrams(endpoint Endpoint) (flooded bool) {
	for discarded := 0; discarded < maxDiscard; {
		datagram, err := l.datagrams.ReceiveDatagram()
		if err != nil {
			return false
		}
		if l.cause.Load() != nil {
			discarded += max(len(datagram), leastDiscard)
			continue
		}
		l.bytesIn.Add(uint64(len(datagram)))
		now := time.Now()
		if l.heardAt.Load() != 0 {
			l.heard(now)
		}
		if err := handleDatagram(now, datagram, endpoint); err != nil {
			l.fail(err)
		}
	}
	return true
}

func handleDatagram(now time.Time, datagram []byte, endpoint Endpoint) error {
	for len(datagram) > 0 {
		f, rest, err := frame.Next(datagram)
		if err != nil || !f.AllowedInDatagram() {
			return pipe.ErrProtocol.Errorf("a datagram may hold only whole unreliable or sequenced Data frames")
		}
		if f.Type == frame.TypeData {
			if err := endpoint.Handle(now, f); err != nil {
				return err
			}
		}
		datagram = rest
	}
	return nil
}
