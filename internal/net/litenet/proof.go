package litenet

import (
	"math/rand/v2"
	"time"

	"github.com/culvert/culvert/internal/net/litenet/wire"
)

const (
	// amplification is how many bytes an unconfirmed address may be sent for each one received.
	amplification = 3
	// framing is the most that sharing a datagram adds to a packet.
	framing  = wire.MergedHeader + wire.EntryHeader
	pingCost = wire.PingSize + framing

	// The library answers only a counter that is under 16,384 ahead of the last. This leaves room for two jumps.
	maxCounterJump    = 8000
	challengeInterval = 250 * time.Millisecond // grows with each ping
	answerablePings   = 4
	maxWrongPongs     = 2 // a pong from before a change of address can be one
)

// addressProof keeps a server from being aimed at a forged address. An address is confirmed by a pong to a ping whose
// counter was drawn at random, and until then is sent no more than its credit. What it cannot afford waits.
type addressProof struct {
	confirmed  bool
	credit     int // bytes
	pings      int
	wrongPongs int
}

func (a *addressProof) earn(size int) {
	if !a.confirmed {
		a.credit += amplification * size
	}
}

// spend leaves enough to repeat a lost ping.
func (a *addressProof) spend(size int) bool {
	if a.credit < size+framing+2*pingCost {
		return false
	}
	a.credit -= size + framing
	return true
}

func (a *addressProof) notePing() {
	if !a.confirmed {
		a.pings++
		a.credit -= pingCost
	}
}

// judge takes a pong whose counter is so far behind the latest ping's.
func (a *addressProof) judge(behind int) {
	switch {
	case a.confirmed || a.wrongPongs >= maxWrongPongs:
	case behind < 0 || behind >= a.pings:
		a.wrongPongs++
	case behind < answerablePings:
		a.confirmed = true
	}
}

// challenge starts a proof.
func (c *conn) challenge() {
	c.proof, c.ping, c.pongOwed = addressProof{}, c.ping.Add(rand.IntN(maxCounterJump)), false
}

// challengeAt is when an unconfirmed address is next pinged.
func (c *conn) challengeAt() time.Time {
	switch {
	case c.proof.credit < pingCost:
		return time.Time{}
	case c.proof.pings == 0:
		return c.heardAt
	}
	return c.pingedAt.Add(min(time.Duration(c.proof.pings)*challengeInterval, serverPingInterval))
}

// earn credits a datagram of this connection's.
func (c *conn) earn(datagram wire.Packet) {
	if datagram.Number() == c.identity.Number {
		c.proof.earn(len(datagram))
	}
}

// maySpeak is false while all that a peer has sent is requests.
func (c *conn) maySpeak() bool { return c.answered || c.proof.confirmed }
