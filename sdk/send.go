package sdk

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/pipe"
)

// Message is something to send. Its data is copied, so the caller may reuse it at once.
type Message struct {
	Data     []byte
	Delivery pipe.Delivery
	// To lists the players who get the message, skipping any that are not in the pipe. Nil means every other
	// member, and an empty list nobody.
	To []string
	// Level says how loud an unreliable or sequenced message is, from 1 to [pipe.MaxLevel], for members that take only the
	// loudest speakers. It is 127 less the decibels below full scale. With 0 the message reaches them regardless.
	Level int
	// NoWait makes a reliable message fail with [pipe.ErrBacklogFull] where it would wait.
	NoWait bool
}

// Broadcast sends data to every other member. See [Pipe.SendMessage].
func (p *Pipe) Broadcast(data []byte, delivery pipe.Delivery) error {
	return p.SendMessage(context.Background(), Message{Data: data, Delivery: delivery})
}

// Send sends data to the listed players, uploading it once. With none listed, nobody gets it.
// See [Pipe.SendMessage].
func (p *Pipe) Send(data []byte, delivery pipe.Delivery, players ...string) error {
	if players == nil {
		players = []string{}
	}
	return p.SendMessage(context.Background(), Message{Data: data, Delivery: delivery, To: players})
}

// SendMessage queues a message. Only a reliable one ever waits, and only while 2 MiB are queued before it.
// While the pipe is reconnecting, reliable messages are kept for afterwards and others are discarded.
//
// It fails with [pipe.ErrTooLarge], [pipe.ErrNotPermitted], or the reason that the pipe closed for.
func (p *Pipe) SendMessage(ctx context.Context, m Message) error {
	switch limit := m.Delivery.MaxSize(); {
	case limit == 0:
		return fmt.Errorf("unknown %v: use pipe.Reliable, pipe.Unreliable or pipe.Sequenced", m.Delivery)
	case m.Level < 0 || m.Level > pipe.MaxLevel:
		return fmt.Errorf("the level is %d, and must be from 0 to %d", m.Level, pipe.MaxLevel)
	case len(m.Data) > limit:
		return pipe.ErrTooLarge.Errorf("the message is %d bytes, and %v messages are at most %d: split it",
			len(m.Data), m.Delivery, limit)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.awaitRoom(ctx, m); err != nil {
		return err
	}
	if m.Delivery == pipe.Reliable {
		p.kept.accepted++
	}
	switch ch := p.channel; {
	case ch != nil && m.Delivery == pipe.Reliable:
		ch.sendReliable(time.Now(), m, p.kept.accepted)
	case ch != nil:
		p.unreliableAt = time.Now()
		ch.sendUnreliable(p.unreliableAt, m)
	case m.Delivery == pipe.Reliable:
		m.Data, m.To = slices.Clone(m.Data), slices.Clone(m.To)
		p.held = append(p.held, m)
	}
	return nil
}

var errMuted = pipe.ErrNotPermitted.Errorf(`this member is muted, or its ticket says "send": false: ask the game server`)

func (p *Pipe) maySend() error {
	switch {
	case p.err != nil:
		return p.err
	case p.leaving:
		return errLeft
	case !p.permissions.Send:
		return errMuted
	}
	return nil
}

// sendReliable takes a message for which the backlog has reserved room.
func (ch *channel) sendReliable(now time.Time, m Message, serial uint64) {
	switch recipients := ch.named(m); {
	case m.To != nil && len(recipients) == 0:
		ch.pipe.backlog.Refund(now, reliableCost(m))
	case ch.resumes:
		ch.sendAndKeep(now, m, serial, recipients)
	default:
		ch.route, ch.unconfirmed = ch.route[:0], true
		for _, to := range recipients {
			ch.route = ch.route.Add(to.number)
		}
		ch.out.Send(now, frame.Data{Delivery: pipe.Reliable, Route: ch.route, Payload: m.Data}, &ch.pipe.backlog)
	}
}

// named returns the members that a message lists, each once. Only a reliable one is for those who are away. The list is
// valid until the next call.
func (ch *channel) named(message Message) []*peer {
	ch.recipients = ch.recipients[:0]
	ch.pipe.lists++
	for _, player := range message.To {
		m := ch.pipe.members[player]
		if m != nil && m.listed != ch.pipe.lists && (message.Delivery == pipe.Reliable || ch.peers[m.number] == m) {
			m.listed = ch.pipe.lists
			ch.recipients = append(ch.recipients, m)
		}
	}
	return ch.recipients
}
