package sdk

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/internal/util/fifo"
	"github.com/culvert/culvert/pipe"
)

// keptRoom is twice what a relay holds for one member. Past it, the oldest messages are safe only while the relay lives.
const keptRoom = 2 * outbox.MaxBehind

// kept is the reliable messages that a pipe has sent and some member may lack, for the case that the relay is lost.
type kept struct {
	messages   fifo.Queue[keptMessage]
	bytes      int
	accepted   uint64 // how many reliable messages the game has sent
	broadcasts uint64 // the number of the last

	// These count in the present membership. Forgotten is the position of the last message given up for lack of room.
	sent, received, delivered, forgotten uint64

	lost    error         // why some may never arrive, until Flush has said so
	changed chan struct{} // nil unless Flush waits
}

type keptMessage struct {
	*outbox.Message
	serial   uint64 // among those accepted
	position uint64 // among those sent in the present membership, or 0
	number   uint64 // of a broadcast
	to       []addressee
}

type addressee struct {
	*contact
	number uint64
}

// numberFor is what a member knows the message by, or 0 if it is not owed it.
func (k *keptMessage) numberFor(c *contact) uint64 {
	if k.number > c.since {
		return k.number
	}
	for _, to := range k.to {
		if to.contact == c {
			return to.number
		}
	}
	return 0
}

// sendAndKeep numbers a message, for which the backlog has reserved room.
func (ch *channel) sendAndKeep(now time.Time, m Message, serial uint64, recipients []*peer) {
	log := &ch.pipe.kept
	k, data := keptMessage{serial: serial}, frame.Data{Delivery: pipe.Reliable, Counted: m.To != nil, Payload: m.Data}
	if m.To == nil {
		log.broadcasts += frame.NumberStep
		k.number, data.Seq = log.broadcasts, log.broadcasts
	}
	ch.route = ch.route[:0]
	for _, to := range recipients {
		to.addressed += frame.NumberStep
		if k.to = append(k.to, addressee{to.contact, to.addressed}); to.id != 0 {
			ch.route = ch.route.Add(to.id).Add(to.addressed)
		}
	}
	data.Route = ch.route
	log.sent++
	k.Message, k.position = ch.out.SendAndKeep(now, data, &ch.pipe.backlog), log.sent
	log.messages.Push(k)
	log.bytes += data.Cost()
}

// sync sends what they are owed to those of the members whose introduction asks for it.
func (ch *channel) sync(now time.Time, members ...*peer) {
	members = slices.DeleteFunc(slices.Clone(members), func(m *peer) bool { return !m.intro.Sync })
	if len(members) == 0 {
		return
	}
	log := &ch.pipe.kept
	send := func(data frame.Data, numberFor func(*contact) uint64) bool {
		ch.route = ch.route[:0]
		for _, m := range members {
			if number := numberFor(m.contact); number != 0 {
				ch.route = ch.route.Add(m.id).Add(number)
			}
		}
		if data.Delivery, data.Counted, data.Route = pipe.Reliable, true, ch.route; len(ch.route) > 0 {
			log.sent++
			ch.pipe.backlog.add(data.Cost())
			ch.out.Send(now, data, &ch.pipe.backlog)
		}
		return len(ch.route) > 0
	}
	for i := range log.messages.Len() {
		k := log.messages.At(i)
		// The relay holds the first copy for as long as it holds the member, who could otherwise ask for any number.
		once := func(c *contact) uint64 {
			if c.replayedIn == ch.pipe.membership && k.serial <= c.replayedTo {
				return 0
			}
			c.replayedTo, c.replayedIn = k.serial, ch.pipe.membership
			return k.numberFor(c)
		}
		if send(frame.Data{Payload: k.Payload()}, once) {
			k.position = log.sent
		}
	}
	send(frame.Data{Notice: true, Broadcasts: log.broadcasts}, func(c *contact) uint64 { return c.addressed })
}

// restart is for a new membership, in which nothing has been sent.
func (k *kept) restart(resumes bool) {
	if k.forgotten > k.delivered || !resumes && k.messages.Len() > 0 {
		k.lost = pipe.ErrMessagesLost.Errorf("the relay was lost with reliable messages that cannot be sent again")
	}
	k.sent, k.received, k.delivered, k.forgotten = 0, 0, 0, 0
	for i := range k.messages.Len() {
		k.messages.At(i).position = 0
	}
}

// abandon is for a new grant. The others take that for a new member, and so could not tell which messages are repeats.
func (k *kept) abandon(now time.Time) {
	for k.messages.Len() > 0 {
		k.lost = pipe.ErrMessagesLost.Errorf("the pipe was rejoined with a new ticket before its last reliable messages were confirmed")
		k.pop(now)
	}
}

func (ch *channel) onAck(now time.Time, f frame.Ack) error {
	log := &ch.pipe.kept
	if !ch.live() || f.Delivered > f.Received {
		return pipe.ErrProtocol.Errorf("an Ack came before Joined, or counts more delivered than received")
	}
	if err := ch.out.Acknowledged(now, f.Received); err != nil {
		return err
	}
	log.received, log.delivered = f.Received, f.Delivered
	ch.pipe.releaseKept(now)
	return nil
}

// releaseKept frees the oldest messages, as far as every member has them or there is no room.
func (p *Pipe) releaseKept(now time.Time) {
	log := &p.kept
	for log.messages.Len() > 0 {
		if k := log.messages.Front(); k.position > log.delivered || p.missingLack(k) {
			if log.bytes <= keptRoom || k.position > log.received {
				break
			}
			log.forgotten = max(log.forgotten, k.position)
			if p.missingLack(k) {
				log.lost = pipe.ErrMessagesLost.Errorf("over %d MiB waited for a member that had yet to reach the new relay", keptRoom>>20)
			}
		}
		log.pop(now)
	}
	if log.changed != nil {
		close(log.changed)
		log.changed = nil
	}
}

func (k *kept) pop(now time.Time) {
	oldest := k.messages.Pop()
	k.bytes -= len(oldest.Payload()) + frame.PartOverhead
	oldest.Release(now)
}

func (p *Pipe) missingLack(k *keptMessage) bool {
	for _, m := range p.missing {
		if !m.intro.NoReplay && k.numberFor(m.contact) != 0 {
			return true
		}
	}
	return false
}

// Flush returns once every reliable message sent so far has reached the SDK of each of its recipients that is still
// a member. It waits through reconnections, and for members who are away.
//
// It fails with the reason that the pipe closed for, with [pipe.ErrMessagesLost], or with an error that matches the
// context's and says what is unconfirmed. A relay from before this method gives [pipe.ErrUnsupportedVersion].
func (p *Pipe) Flush(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	log := &p.kept
	for last := log.accepted; ; {
		first := log.accepted - uint64(len(p.held)) + 1
		if log.messages.Len() > 0 {
			first = log.messages.Front().serial
		}
		switch lost := log.lost; {
		case p.membership == 0 && lost == nil:
			return pipe.ErrUnsupportedVersion.Errorf("the relay confirms no messages: upgrade it")
		case first > last && log.forgotten <= log.delivered, p.membership == 0:
			log.lost = nil
			return lost
		case p.err != nil:
			return p.err
		case ctx.Err() != nil:
			return p.unconfirmed(ctx.Err(), last+1-min(first, last))
		case log.changed == nil:
			log.changed = make(chan struct{})
		}
		changed := log.changed
		p.mu.Unlock()
		select {
		case <-changed:
		case <-p.done:
		case <-ctx.Done():
		}
		p.mu.Lock()
	}
}

func (p *Pipe) unconfirmed(cause error, count uint64) error {
	away := slices.DeleteFunc(slices.Sorted(maps.Keys(p.members)), func(player string) bool { return !p.members[player].Away })
	if len(away) > 0 {
		return fmt.Errorf("up to %d reliable messages are unconfirmed, and these members are away: %q: %w", count, away, cause)
	}
	return fmt.Errorf("up to %d reliable messages are unconfirmed: %w", count, cause)
}
