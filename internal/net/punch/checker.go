package punch

import (
	"crypto/rand"
	"net/netip"
	"slices"
	"time"

	"github.com/culvert/culvert/internal/net/probe"
)

// The other player chooses where knocks go, so these bound what it can make us send to a third party.
const (
	maxKnocks  = 10
	maxReplies = 10
	// maxLearned is for addresses that a knock came from and the other player did not know it had, as behind a
	// symmetric NAT.
	maxLearned = 4

	// The gap between knocks grows by half each time, so they span about 2 s.
	firstGap = 25 * time.Millisecond
)

// checker finds the addresses at which the other player answers, as ICE's connectivity checks do. The packet of a
// check is a [probe.Knock]. It has no socket or clock.
type checker struct {
	ownKey, otherKey probe.Tag
	onLoopback       bool
	send             func(packet []byte, to netip.AddrPort)
	targets          []*target
}

type target struct {
	address         netip.AddrPort
	challenge       probe.Tag
	knocks, replies int
	nextAt          time.Time
	gap             time.Duration
	answered        bool
}

func randomTag() (tag probe.Tag) {
	_, _ = rand.Read(tag[:]) // it never fails
	return tag
}

func (c *checker) find(address netip.AddrPort) *target {
	if i := slices.IndexFunc(c.targets, func(t *target) bool { return t.address == address }); i >= 0 {
		return c.targets[i]
	}
	return nil
}

// add returns the address's target, or nil if it may not have one.
func (c *checker) add(address netip.AddrPort) *target {
	t := c.find(address)
	if t == nil && usable(address, c.onLoopback) && len(c.targets) < MaxCandidates+maxLearned {
		t = &target{address: address, challenge: randomTag(), gap: firstGap}
		c.targets = append(c.targets, t)
	}
	return t
}

// tick sends the knocks that are due, and returns the time of the next, or the limit if that is earlier.
func (c *checker) tick(now, limit time.Time) (next time.Time) {
	next = limit
	for _, t := range c.targets {
		if !now.Before(t.nextAt) {
			c.knock(now, t)
		}
		if t.waiting() && t.nextAt.Before(next) {
			next = t.nextAt
		}
	}
	return next
}

func (t *target) waiting() bool { return !t.answered && t.knocks < maxKnocks }

func (c *checker) knock(now time.Time, t *target) {
	if t.waiting() {
		t.knocks, t.nextAt, t.gap = t.knocks+1, now.Add(t.gap), t.gap*3/2
		c.send(probe.Knock{Key: c.otherKey, Challenge: t.challenge}.Bytes(), t.address)
	}
}

// handle takes any packet, and reports whether its sender has answered a knock, now or before.
func (c *checker) handle(now time.Time, packet []byte, from netip.AddrPort) (answered bool) {
	if knock, ok := probe.ParseKnock(packet); ok && knock.Key == c.ownKey {
		if t := c.add(from); t != nil && t.replies < maxReplies {
			t.replies++
			c.knock(now, t) // the way is open now; and going first, it is answered before the leader dials
			c.send(knock.Reply(), from)
		}
	}
	t := c.find(from)
	if challenge, ok := probe.ParseKnockReply(packet); ok && t != nil && challenge == t.challenge {
		t.answered = true
	}
	return t != nil && t.answered
}
