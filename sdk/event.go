package sdk

import (
	"context"
	"fmt"
	"iter"

	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk/internal/inbox"
)

// EventKind says what an [Event] reports. Later versions may add kinds, so ignore those you do not know.
type EventKind uint8

const (
	// EventMessage is Data from a member.
	EventMessage EventKind = iota + 1
	// EventJoined comes before any message from that member. Those already in the pipe are reported first.
	EventJoined
	// EventLeft comes after the member's last message. Err says why, where that is known.
	EventLeft
	// EventReconnecting says that the pipe is lost for now, and Err why. The SDK is getting it back.
	EventReconnecting
	// EventRejoined says that the pipe is back. Changes to the roster, and the reliable messages that waited, follow it.
	EventRejoined
	// EventRefused says that the relay is discarding this member's messages, and Err why.
	EventRefused
	// EventClosed is the last event. Err is [Pipe.Err].
	EventClosed
	// EventPermissions says that the game server has changed what From, who may be this member, may do.
	// [Pipe.Self] and [Pipe.Members] have the result.
	EventPermissions
	// EventStream is From's offer of a Stream. Accept it or refuse it: its opener is waiting.
	EventStream
	// EventPath says that From is now reached by another Path. When that is the relay, Err says why.
	EventPath
	// EventAway says that From has lost its connection, and Err why where that is known. It is still a member, and
	// EventBack or EventLeft follows.
	EventAway
	// EventBack says that From has a connection again.
	EventBack
	// EventGap says that reliable messages from From were lost, or that nobody can tell. With no such event, none was.
	EventGap
)

var eventNames = [...]string{
	EventMessage: "message", EventJoined: "joined", EventLeft: "left", EventReconnecting: "reconnecting",
	EventRejoined: "rejoined", EventRefused: "refused", EventClosed: "closed", EventPermissions: "permissions",
	EventStream: "stream", EventPath: "path", EventAway: "away", EventBack: "back", EventGap: "gap",
}

func (k EventKind) String() string {
	if k > 0 && int(k) < len(eventNames) {
		return eventNames[k]
	}
	return fmt.Sprintf("event(%d)", uint8(k))
}

// Event is something that happened in a pipe.
type Event struct {
	Kind EventKind
	// From is the player who sent, joined or left, as the relay verified it.
	From string
	// Data is the caller's to keep. Nobody has checked what it holds.
	Data     []byte
	Delivery pipe.Delivery
	// Seq counts the sender's unreliable broadcasts and messages to this member, and apart from them its sequenced ones,
	// from 1 on each connection of the sender. What went only to others leaves no gap. It is 0 for reliable messages.
	Seq uint64
	// Missed is how many numbers this message skips, after the first from its sender: on video, a cue to ask for a
	// keyframe. An unreliable message that is counted here may still come, out of order.
	Missed uint64
	// Path is the way that a message came, or the new one of an [EventPath].
	Path Path
	// Stream is the offer of an [EventStream].
	Stream *Stream
	// Err is the cause, for the kinds that name one. It matches a [pipe.Reason] under [errors.Is].
	Err error
}

// arrival is an event in the inbox.
type arrival struct {
	Event
	// newest is the highest Seq that the game has taken from its sender, for a message.
	newest *uint64
}

// announce adds an event that is not a message.
func (p *Pipe) announce(event Event) { p.inbox.Push(arrival{Event: event}, 0, false) }

// Poll returns the next event if one is waiting. It never blocks, so a game loop can call it every frame.
func (p *Pipe) Poll() (Event, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	a, ok := p.inbox.Pop()
	if a.newest != nil && a.Seq > *a.newest { // counted now, so that the inbox's own drops show too
		if *a.newest > 0 {
			a.Missed = a.Seq - *a.newest - 1
		}
		*a.newest = a.Seq
	}
	if a.Kind == EventStream {
		p.offers--
	}
	if p.channel != nil {
		p.channel.repay()
	}
	return a.Event, ok
}

// Events yields events as they come, until [EventClosed] has been taken or ctx ends. Each event goes to one
// caller of Events or Poll.
//
// Keep taking events. Past 4 MiB untaken the oldest unreliable messages are dropped, and past 1 MiB reliable
// senders are slowed to the caller's pace. If that is under 4 KiB/s for 10 s, the pipe closes with
// [pipe.ErrSlowReceiver].
func (p *Pipe) Events(ctx context.Context) iter.Seq[Event] {
	return inbox.Events(ctx, &p.inbox, p.done, p.Poll)
}
