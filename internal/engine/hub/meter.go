package hub

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/pipe"
)

const (
	// share is the reliable backlog that one member may have in the relay.
	share = 256 << 10
	// maxLump is the most that is owed before it is paid. More would make a paused sender go in bursts.
	maxLump = 32 << 10
	// While memory is short, these take the place of a stream's window, and then of every window.
	moderateWindow = 64 << 10
	smallestWindow = 16 << 10
	// leastCredit keeps a rate from paying in crumbs.
	leastCredit = 1024
	// throttleInterval is how often a member that is paused by its rate gets credit.
	throttleInterval = 100 * time.Millisecond
)

// meter charges a member for what it sends. Reliable data uses credit, which comes back once every recipient
// has taken that data and the member's rate allows. So a sender is paused, and no receiver pays for its flood.
type meter struct {
	conn    *Conn
	channel uint64
	stream  bool          // the channel is a stream's number
	level   *atomic.Int32 // a stream's member's streamLevel
	window  int
	limiter *rate.Limiter // nil without a rate
	// confirmed is set once a member that left has been told that its backlog has gone out.
	confirmed atomic.Bool

	// Each byte of the window is the member's to spend, held, or owed.
	mu        sync.Mutex
	held      int // queued for some recipient
	owed      int // delivered, and not yet credited
	prepaid   int // of those two, what the rate is not charged for, as other streams shared it
	throttled bool
	stopped   bool
	leaving   bool
}

func (m *meter) init(conn *Conn, channel uint64, limiter *rate.Limiter) {
	m.conn, m.channel, m.limiter, m.window = conn, channel, limiter, share
	if limiter != nil {
		m.window = min(limiter.Burst(), share)
	}
}

// initStream starts with the whole window owed, so that many streams are no way around the member's rate.
func (m *meter) initStream(of *member, id uint64) {
	conn, limiter := of.conn, of.meter.limiter
	m.mu.Lock()
	defer m.mu.Unlock()
	m.conn, m.channel, m.stream, m.limiter, m.window = conn, id, true, limiter, conn.hub.limits.streamWindow()
	if limiter != nil {
		m.window = min(limiter.Burst(), m.window)
	}
	m.owed, m.level = m.window, &of.streamLevel
}

// allowUnreliable counts an empty message as one byte, so that none is free.
func (m *meter) allowUnreliable(now time.Time, size int) bool {
	return m.limiter == nil || m.limiter.AllowN(now, max(size, 1))
}

// charge takes credit. The rate will be charged for this meter's part of data that several share.
func (m *meter) charge(cost, sharers int) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if credit := m.window - m.held - m.owed; cost > credit {
		return pipe.ErrProtocol.Errorf("reliable data costing %d was sent with a credit of %d: wait for Credit", cost, credit)
	}
	m.held += cost
	if m.limiter != nil {
		m.prepaid += cost * (sharers - 1) / sharers
	}
	return nil
}

// balance is the credit that the member has or will get for nothing, and what more the rate could pay it now.
func (m *meter) balance() (credit, unpaid int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	unpaid = max(m.owed-m.prepaid, 0)
	return m.window - m.held - unpaid, unpaid
}

// spareForStreams is only what is about to overflow the bucket, so streams come after all other data.
func spareForStreams(now time.Time, limiter *rate.Limiter) int {
	burst := limiter.Burst()
	return max(int(limiter.TokensAt(now))-(burst-burst/8), 0)
}

// Refund implements [outbox.Payer].
func (m *meter) Refund(now time.Time, cost int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.held -= cost
	m.owed += cost
	m.credit(now)
	m.confirm()
}

// credit pays what is owed, in lumps so that Credit frames are few.
func (m *meter) credit(now time.Time) {
	if m.stopped || m.owed == 0 || m.owed < min(m.window/4, maxLump) {
		return
	}
	amount := m.owed
	if withheld := m.window - m.windowNow(); withheld > 0 {
		if amount -= withheld; amount < smallestWindow/2 {
			return
		}
	}
	if m.limiter != nil {
		// Half of the bucket is left for unreliable data, so that a member's flood does not cut off its voice.
		free, spare := min(amount, m.prepaid), int(m.limiter.TokensAt(now))-m.limiter.Burst()/2
		if m.stream {
			credit := m.window - m.held - m.owed + free
			spare = min(spareForStreams(now, m.limiter), max(cmp.Or(int(m.level.Load()), m.window)-credit, 0))
		}
		amount = min(amount, free+spare)
		m.throttled = m.throttled || amount < m.owed
		if amount < min(m.window/16, leastCredit) || amount > free && !m.limiter.AllowN(now, amount-free) {
			return
		}
		m.prepaid -= free
	}
	m.owed -= amount
	if m.stream {
		outbox.Control(m.conn.box, frame.Stream{Type: frame.TypeStreamCredit, Stream: m.channel, Credit: uint64(amount)})
	} else {
		outbox.Control(m.conn.box, frame.Credit{Channel: m.channel, Bytes: uint64(amount)})
	}
}

// windowNow is the most that memory allows.
func (m *meter) windowNow() int {
	switch pressure := m.conn.pressure(); {
	case pressure >= highPressure:
		return smallestWindow
	case pressure == moderatePressure && m.stream:
		return moderateWindow
	}
	return m.window
}

func (m *meter) pay(now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.credit(now)
}

// tick pays what the rate held back, and reports whether it has held any back since the last tick.
func (m *meter) tick(now time.Time) (throttled bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.credit(now)
	throttled, m.throttled = m.throttled, false
	return throttled
}

// stop ends the flow of credit, and charges the rate for what was sent and never paid for.
func (m *meter) stop(now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stopped = true
	if m.limiter != nil && !m.stream {
		m.limiter.ReserveN(now, m.held+m.owed)
	}
}

// confirmWhenEmpty answers the member's Leave once nothing it sent is still queued.
func (m *meter) confirmWhenEmpty() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.leaving = true
	m.confirm()
}

func (m *meter) confirm() {
	if m.leaving && m.held == 0 && !m.confirmed.Swap(true) {
		outbox.Control(m.conn.box, frame.Ended{Channel: m.channel, Cause: &pipe.Error{Reason: pipe.ErrLeft}})
	}
}
