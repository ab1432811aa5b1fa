package link

import (
	"errors"
	"io"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/pipe"
)

// MaxDiscard is how much a closing link takes in the hope of a hang-up. A datagram costs leastDiscard however small.
const MaxDiscard, leastDiscard = 64 << 10, 512

var errNotForDatagram = pipe.ErrProtocol.Errorf("a datagram may hold only whole unreliable or sequenced Data frames")

// ReceiveStream handles the whole frames in b, and returns the rest, to be passed again with what follows it.
// Once more is false, the stream should be left unread.
func (l *Link) ReceiveStream(now time.Time, b []byte) (rest []byte, more bool) {
	for l.Cause() == nil {
		f, next, err := frame.Next(b)
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return b, true
		}
		if err == nil {
			b, err = next, l.handle(now, f)
		}
		if err != nil {
			l.Close(now, err)
		} else if l.streamHeardAt.Store(l.stamp(now)); l.heard(now) {
			l.beatNow() // learn the round trip before there is data to pace
		}
	}
	if l.Cause().Remote {
		l.done.Store(true)
	}
	l.discardedStream += len(b)
	return nil, !l.Done() && l.discardedStream < MaxDiscard
}

// ReceiveDatagram handles one of the transport's datagrams.
func (l *Link) ReceiveDatagram(now time.Time, datagram []byte) {
	if l.Cause() != nil {
		// A stream stops when it is not read, but datagrams cost as much as ever.
		if l.discardedDatagrams += max(len(datagram), leastDiscard); l.discardedDatagrams >= MaxDiscard {
			l.done.Store(true)
		}
		return
	}
	if l.heardAt.Load() != 0 {
		l.heard(now)
	}
	if err := l.handleDatagram(now, datagram); err != nil {
		l.Close(now, err)
	}
}

func (l *Link) handleDatagram(now time.Time, datagram []byte) error {
	for len(datagram) > 0 {
		f, rest, err := frame.Next(datagram)
		if err != nil || !f.AllowedInDatagram() {
			return errNotForDatagram
		}
		if f.Type == frame.TypeData {
			l.StayActive(now)
			if err := l.config.Endpoint.Handle(now, f); err != nil {
				return err
			}
		}
		datagram = rest
	}
	return nil
}

func (l *Link) handle(now time.Time, f frame.Frame) error {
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
	l.StayActive(now)
	return l.config.Endpoint.Handle(now, f)
}

func (l *Link) handlePing(now time.Time, body []byte) error {
	ping, err := frame.ParsePing(body)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pong = frame.Pong{ID: ping.ID, ReadAt: now.Sub(l.origin)}
	l.config.Outbox.Wake()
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
		l.config.Outbox.Wake()
	}
	return nil
}
