// Package litenet speaks LiteNetLib 2.x, as a server and as a client.
//
// It has three layers. A conn is one connection's protocol, with no socket, goroutine, lock or clock: packets and the
// time go in, and messages, datagrams and a deadline come out. A Peer adds the lock, and calls the Session outside it.
// A driver joins the peers whose datagrams arrive at one socket to that socket's shard, which has the goroutine.
package litenet

import (
	"errors"
	"math"
	"time"

	"github.com/culvert/culvert/internal/net/litenet/wire"
)

// Mode is how a message is delivered. Nothing orders one mode against another.
type Mode uint8

// The modes, numbered as Blitz numbers its game channels.
const (
	Reliable   Mode = iota // once and in order
	Unreliable             // as it arrives, perhaps twice or never
	Sequenced              // unless a later one has been delivered
)

// Reason is why a connection ended.
type Reason string

// The reasons.
const (
	ReasonRemote       Reason = "remote"         // the peer sent Disconnect
	ReasonLocal        Reason = "local"          // our Close finished
	ReasonTimeout      Reason = "timeout"        // nothing was heard
	ReasonStalled      Reason = "stalled"        // the peer was heard, but reliable data stopped moving
	ReasonReconnected  Reason = "reconnected"    // a newer connection took its address
	ReasonTooLarge     Reason = "too_large"      // it sent a message over MaxMessageSize
	ReasonOverloaded   Reason = "overloaded"     // it was furthest behind when the server's queues were full
	ReasonPeerNotFound Reason = "peer_not_found" // the server no longer knows this client
	ReasonShutdown     Reason = "shutdown"       // our server stopped, or our socket failed
)

// Session receives one connection's events. Its calls never overlap, and are made with no engine lock held. Other
// connections wait while one runs, so it must not block.
type Session interface {
	// Message hands over a message, which is borrowed until it returns.
	Message(now time.Time, mode Mode, message []byte)
	// Drained is called once after Peer.NotifyBelow(n), when the backlog is under n, and after Peer.NotifyAcknowledged.
	Drained(now time.Time)
	// Closed is called exactly once, and last. The data is that of the peer's Disconnect, if any.
	Closed(now time.Time, reason Reason, data []byte)
}

// Errors from Send.
var (
	ErrTooLarge = errors.New("litenet: message too large")
	ErrClosed   = errors.New("litenet: connection closed")
)

// MTU is the size that datagrams are packed to.
const MTU = 1350

const (
	// A relay's header grows by four bytes on the way to a host. Letting a lone packet that cannot be fragmented pass
	// the MTU by as much means that whatever a client could send can be forwarded.
	maxLonePacket = MTU + 4

	chunkSize       = MTU - wire.FragmentHeader
	maxReliableSize = math.MaxUint16 * chunkSize

	packetCost = 1536 // what the allocator gives a heldPacket
	// queueStep is the unit in which queues are counted. One that is shorter is free, and takes no shared lock.
	queueStep = 2 * wire.Window

	defaultTimeout        = 30 * time.Second
	defaultMaxMessageSize = 4 << 20
)

// Packets is how much a reliable message of this size adds to a backlog.
func Packets(size int) int {
	if size <= MaxUnfragmented(Reliable) {
		return 1
	}
	return (size + chunkSize - 1) / chunkSize
}

// QueueCost is the memory that a reliable queue of so many packets is charged.
func QueueCost(packets int) int { return packets / queueStep * queueStep * packetCost }

// MaxUnfragmented is the largest message that fits in one datagram of the MTU.
func MaxUnfragmented(mode Mode) int { return MTU - headerSize(mode) }

func headerSize(mode Mode) int {
	if mode == Unreliable {
		return wire.UnreliableHeader
	}
	return wire.ChanneledHeader
}
