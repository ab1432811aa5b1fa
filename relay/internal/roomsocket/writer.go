package roomsocket

import (
	"time"

	"github.com/gorilla/websocket"
)

const (
	// chunkSize is one TLS record. A longer message goes in parts, each with its own deadline, and pings between.
	chunkSize = 16 << 10
	// frameOverhead is about what WebSocket and TCP add to a message.
	frameOverhead   = 48
	maxPingInterval = 5 * time.Second
)

// writer is the goroutine that writes.
type writer struct {
	*conn
	spokeAt time.Time // of the latest message
}

func (w *writer) run() {
	if err := w.writeUntilEnd(); err != nil {
		w.end(reasonFor(err, reasonStalled))
		return
	}
	if len(w.final) == 0 || w.writeMessage(w.final) == nil {
		_ = w.ws.WriteControl(websocket.CloseMessage, w.reason.closeFrame(), w.deadline()) // the socket is closed next
	}
}

func (w *writer) writeUntilEnd() error {
	w.spokeAt = time.Now()
	tick := time.NewTicker(w.pingInterval())
	defer tick.Stop()
	for {
		if err := w.writeControls(); err != nil {
			return err
		}
		message, over := w.next(time.Now())
		switch {
		case over:
			return nil
		case message != nil:
			if err := w.writeMessage(message); err != nil {
				return err
			}
		default:
			select {
			case <-w.wakeWriter:
			case <-tick.C:
			}
		}
	}
}

func (w *writer) pingInterval() time.Duration {
	return max(min(maxPingInterval, w.server.config.Timeout/4), time.Millisecond)
}

func (w *writer) deadline() time.Time { return time.Now().Add(w.server.config.Timeout) }

// next returns nil if there is nothing to write for now.
func (w *writer) next(now time.Time) (message []byte, over bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.outbox.dropOlder(now.Add(-w.flight.maxAge()))
	message = w.outbox.pop(w.readerWaits || w.flight.hasRoom(now))
	if w.reason != "" && (message == nil || now.After(w.flushBy)) {
		return nil, true
	}
	if message == nil && now.Sub(w.spokeAt) >= w.pingInterval() {
		return []byte{}, false // a page cannot see pings, so this is how it knows that the relay lives
	}
	return message, false
}

func (w *writer) writeControls() error {
	w.mu.Lock()
	ping, pong := w.flight.ping(time.Now(), w.pingInterval()), w.pong
	w.pong = nil
	w.mu.Unlock()
	if pong != nil {
		if err := w.ws.WriteControl(websocket.PongMessage, pong, w.deadline()); err != nil {
			return err
		}
	}
	if ping != nil {
		return w.ws.WriteControl(websocket.PingMessage, ping, w.deadline())
	}
	return nil
}

func (w *writer) writeMessage(message []byte) error {
	out, err := w.ws.NextWriter(websocket.BinaryMessage)
	if err != nil {
		return err
	}
	for {
		chunk := message[:min(len(message), chunkSize)]
		message = message[len(chunk):]
		_ = w.ws.SetWriteDeadline(w.deadline()) // it only notes the time
		if _, err := out.Write(chunk); err != nil {
			return err
		}
		if w.wrote(len(chunk), len(message)); len(message) == 0 {
			w.spokeAt = time.Now()
			return out.Close()
		}
		if err := w.writeControls(); err != nil {
			return err
		}
	}
}

func (w *writer) wrote(size, left int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.flight.written += uint64(size + frameOverhead)
	w.outbox.wrote(left)
	w.reportQueue()
	if w.outbox.packets < w.notifyBelow {
		w.wakeOwner.Raise()
	}
}
