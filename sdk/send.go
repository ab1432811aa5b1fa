package sdk

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/pipe"
)

const (
	// backlogRoom is how much reliable data may wait in one pipe before its sender has to.
	backlogRoom = 2 << 20
)

// Message is something to send. Its data is copied, so the caller may reuse it at once.
type Message struct {
	Data     []byte
	Delivery pipe.Delivery
	// To lists the players who get the message, skipping any that are not in the pipe. Nil means every other
	// member, and an empty list nobody.
	To []string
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
	case len(m.Data) > limit:
		return pipe.ErrTooLarge.Errorf("the message is %d bytes, and %v messages are at most %d: split it",
			len(m.Data), m.Delivery, limit)
	}
	for {
		freed, err := p.trySend(m)
		switch {
		case freed == nil:
			return err
		case m.NoWait:
			return pipe.ErrBacklogFull.Errorf("%d bytes of reliable data are waiting: send it later", backlogRoom)
		}
		select {
		case <-freed:
		case <-p.done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// trySend sends or refuses the message, or else returns a channel that closes when there may be room for it.
func (p *Pipe) trySend(m Message) (freed <-chan struct{}, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.maySend(); err != nil {
		return nil, err
	}
	if m.Delivery != pipe.Reliable {
		if p.seat != nil {
			p.castAt = time.Now()
			p.seat.sendUnreliable(p.castAt, m)
		}
		return nil, nil
	}
	if freed := p.backlog.reserve(reliableCost(m)); freed != nil {
		return freed, nil
	}
	if p.seat != nil {
		p.seat.sendReliable(time.Now(), m)
	} else {
		m.Data, m.To = slices.Clone(m.Data), slices.Clone(m.To)
		p.held = append(p.held, m)
	}
	return nil, nil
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

func reliableCost(m Message) int { return len(m.Data) + frame.PartOverhead }

// sendReliable takes a message for which the backlog has reserved room.
func (s *seat) sendReliable(now time.Time, m Message) {
	s.route = s.route[:0]
	for _, to := range s.named(m.To) {
		s.route = s.route.Add(to.number)
	}
	if m.To != nil && len(s.route) == 0 {
		s.pipe.backlog.Refund(now, reliableCost(m))
		return
	}
	s.unconfirmed = true
	s.push(now, frame.Data{Delivery: pipe.Reliable, Route: s.route, Payload: m.Data}, &s.pipe.backlog)
}

func (s *seat) push(now time.Time, data frame.Data, payer outbox.Payer) {
	message := outbox.NewMessage(data, payer)
	s.out.Push(now, "", message, data.Seq)
	message.Release(now)
}

// named returns the members that the players are, each once. The list is valid until the next call.
func (s *seat) named(players []string) []*peer {
	s.recipients = s.recipients[:0]
	s.lists++
	for _, player := range players {
		if m := s.pipe.members[player]; m != nil && m.listed != s.lists {
			m.listed = s.lists
			s.recipients = append(s.recipients, m)
		}
	}
	return s.recipients
}

// backlog counts the reliable bytes that a pipe has yet to hand to its connection.
type backlog struct {
	mu    sync.Mutex
	bytes int
	freed chan struct{} // nil unless a sender waits
}

// reserve takes room, or returns a channel that closes when there may be some.
func (b *backlog) reserve(cost int) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.bytes < backlogRoom {
		b.bytes += cost
		return nil
	}
	if b.freed == nil {
		b.freed = make(chan struct{})
	}
	return b.freed
}

// Refund implements [outbox.Payer].
func (b *backlog) Refund(_ time.Time, cost int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.bytes -= cost; b.bytes < backlogRoom && b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
}
