package roomsocket

import (
	"errors"
	"net"

	"github.com/gorilla/websocket"
)

// reason is why a connection ended. It is the text of the close frame, and has LiteNetLib's name where that has one.
type reason string

const (
	reasonRemote     reason = "remote"          // the peer sent a close frame
	reasonLost       reason = "connection_lost" // the socket failed, or carried a broken frame
	reasonClosed     reason = "closed"          // by its room, which counts its own reason
	reasonTimeout    reason = "timeout"         // nothing was heard
	reasonStalled    reason = "stalled"         // a message stopped moving
	reasonTooLarge   reason = "too_large"
	reasonOverloaded reason = "overloaded"     // it was furthest behind when the relay's queues were full
	reasonText       reason = "protocol_error" // it sent a text message after the key
	reasonShutdown   reason = "shutdown"
)

func (r reason) Error() string { return string(r) }

func (r reason) closeFrame() []byte {
	code := websocket.ClosePolicyViolation
	switch r {
	case reasonRemote, reasonClosed:
		code = websocket.CloseNormalClosure
	case reasonShutdown:
		code = websocket.CloseGoingAway
	}
	return websocket.FormatCloseMessage(code, string(r))
}

// reasonFor names the failure of a read or a write.
func reasonFor(err error, ifLate reason) reason {
	if named, ok := errors.AsType[reason](err); ok {
		return named
	}
	if closed, ok := errors.AsType[*websocket.CloseError](err); ok && closed.Code != websocket.CloseAbnormalClosure {
		return reasonRemote
	}
	if failed, ok := errors.AsType[net.Error](err); ok && failed.Timeout() {
		return ifLate
	}
	return reasonLost
}

// dropReason is why a connection was refused, or an unreliable message discarded.
type dropReason uint8

const (
	dropNotWebSocket dropReason = iota
	dropNoKey
	dropWrongKey
	dropServerFull
	dropOversized // it would not fit a LiteNetLib packet
	dropStale     // it waited too long, in either direction
	dropQueueFull
	dropReasons
)

var dropNames = [dropReasons]string{
	"not_websocket", "no_key", "wrong_key", "server_full", "oversized", "stale", "queue_full",
}

func (dropReason) Names() []string { return dropNames[:] }

// Drops counts refused connections and discarded messages. Every reason is present.
func (s *Server) Drops() map[string]uint64 { return s.drops.ByName() }
