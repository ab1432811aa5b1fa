package room

import (
	"context"
	"fmt"
	"iter"

	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk/internal/inbox"
)

// unreadRoom is how many bytes of unreliable messages wait for the game.
const unreadRoom = 1 << 20

// EventKind says what an [Event] reports. Later versions may add kinds, so ignore those you do not know.
type EventKind uint8

const (
	// EventMessage is Data from a client to the host, or from the host to a client.
	EventMessage EventKind = iota + 1
	// EventConnected tells the host of a client, before any message from it.
	EventConnected
	// EventDisconnected tells the host that a client has gone, after its last message.
	EventDisconnected
	// EventHostUnavailable tells a client that its persistent room is looking for a host.
	EventHostUnavailable
	// EventHostAvailable tells a client that another has become the host.
	EventHostAvailable
	// EventPromoted says that this client is now the host. An EventConnected follows for each client.
	EventPromoted
	// EventClosed is the last event. Err is [Room.Err].
	EventClosed
)

var eventNames = [...]string{
	EventMessage: "message", EventConnected: "connected", EventDisconnected: "disconnected",
	EventHostUnavailable: "host unavailable", EventHostAvailable: "host available", EventPromoted: "promoted",
	EventClosed: "closed",
}

func (k EventKind) String() string {
	if k > 0 && int(k) < len(eventNames) {
		return eventNames[k]
	}
	return fmt.Sprintf("event(%d)", uint8(k))
}

// Event is something that happened in a room.
type Event struct {
	Kind EventKind
	// From is the id of the client that sent, came or went. It is 0 for the host.
	From int32
	// Data is the caller's to keep. Nobody has checked what it holds.
	Data []byte
	// Delivery means what it does on a pipe, except that an unreliable message may arrive twice.
	Delivery pipe.Delivery
	// Err is set for [EventClosed].
	Err error
}

// Poll returns the next event if one is waiting. It never blocks, so a game loop can call it every frame.
func (r *Room) Poll() (Event, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	wasFull := r.inbox.Full()
	event, ok := r.inbox.Pop()
	if wasFull && !r.inbox.Full() {
		r.peer.Resume()
	}
	return event, ok
}

// Events yields events as they come, until [EventClosed] has been taken or ctx ends. Each event goes to one
// caller of Events or Poll.
//
// Keep taking events. Past 1 MiB untaken, the oldest unreliable messages are dropped and everything reliable waits
// at the relay, which closes a connection that falls too far behind.
func (r *Room) Events(ctx context.Context) iter.Seq[Event] {
	return inbox.Events(ctx, &r.inbox, r.done, r.Poll)
}

func (r *Room) emit(event Event) {
	r.inbox.Push(event, len(event.Data), event.Delivery != pipe.Reliable)
}
