package outbox

import (
	"math/bits"
	"sync"
	"sync/atomic"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/limit/memory"
)

// Payer is who a reliable message's memory is charged to.
type Payer interface {
	// Refund is called once, with no outbox locked. That is when the first channel has taken the message and every
	// channel that paces its sender has too, or else when no outbox holds it.
	Refund(now time.Time, cost int)
}

// Message is one copy of a payload, shared by every outbox that it is queued in.
type Message struct {
	// data has no channel or Seq, which differ for each recipient.
	data  frame.Data
	payer Payer
	refs  atomic.Int32
	waits atomic.Int32 // before the refund: for its maker, its first taker and each channel that paces
	taken atomic.Bool
	// senderID takes the route's place on a channel that can resume.
	senderID frame.Route
	tracked  tracked
	buf      []byte // backs data.Route and data.Payload

	account  *memory.Account
	charged  int
	slots    atomic.Int32 // those charged for beyond the first
	queuedAt time.Time
}

// What a message takes beside its buffer: itself, and a slot in each recipient's queue, whose ring may be half empty.
const (
	messageSize = 288
	slotSize    = 96
)

// Buffers come in powers of two, so one is never more than twice what its sender was charged for.
const (
	smallestClass = 6  // 64 B
	largestClass  = 19 // 512 KiB holds any video frame; larger messages are rare enough to leave to the collector
)

var messagePools [largestClass + 1]sync.Pool

func sizeClass(size int) int { return max(bits.Len(uint(max(size, 1)-1)), smallestClass) }

// NewMessage copies data. The caller holds one reference, and must Release it. The payer may be nil.
func NewMessage(data frame.Data, payer Payer) *Message {
	size := len(data.Route) + len(data.Payload)
	var m *Message
	if class := sizeClass(size); class <= largestClass {
		m, _ = messagePools[class].Get().(*Message)
		size = 1 << class
	}
	if m == nil {
		m = &Message{buf: make([]byte, size)}
	}
	split := copy(m.buf, data.Route)
	end := split + copy(m.buf[split:], data.Payload)
	m.data = frame.Data{
		Delivery: data.Delivery, More: data.More, Large: data.Large, Counted: data.Counted, Notice: data.Notice, Broadcasts: data.Broadcasts,
		Open: data.Open, Level: data.Level, Route: m.buf[:split], Payload: m.buf[split:end],
	}
	m.payer, m.senderID = payer, nil
	m.refs.Store(1)
	m.waits.Store(2)
	m.taken.Store(false)
	return m
}

// SetSenderID names the sender for channels that can resume. The route is not copied. Call it before the first push.
func (m *Message) SetSenderID(id frame.Route) { m.senderID = id }

// Payload is valid while the caller holds a reference.
func (m *Message) Payload() []byte { return m.data.Payload }

// refund is a payer's due, to be paid once no outbox is locked.
type refund struct {
	payer Payer
	cost  int
}

// settle ends some of a reliable message's waits, and adds its refund to the list if they were the last.
func (m *Message) settle(due []refund, waits int32, taken bool) []refund {
	if taken && !m.taken.Load() && !m.taken.Swap(true) {
		waits++
	}
	if waits > 0 && m.waits.Add(-waits) == 0 && m.payer != nil {
		due = append(due, refund{m.payer, m.data.Cost()})
	}
	return due
}

// Pushed follows a reliable message's last push. It says whether the refund waits for a first taker.
func (m *Message) Pushed(now time.Time, awaitsTaker bool) {
	var one [1]refund
	pay(now, m.settle(one[:0], 1, !awaitsTaker))
}

func pay(now time.Time, due []refund) {
	for _, r := range due {
		r.payer.Refund(now, r.cost)
	}
	clear(due)
}

// Charge puts the message's memory on an account until it is released. Call it before the first push.
func (m *Message) Charge(now time.Time, account *memory.Account, recipients int) {
	m.account, m.charged, m.queuedAt = account, len(m.buf)+messageSize+slotSize, now
	slots := max(recipients-1, 0)
	m.slots.Store(int32(slots))
	account.Add(m.charged + slots*slotSize)
}

// byteSeconds is the memory that the message holds, times how long it has held it.
func (m *Message) byteSeconds(now time.Time) float64 {
	return float64(m.charged) * now.Sub(m.queuedAt).Seconds()
}

// Release gives up a reference. The last one refunds the payer and recycles the message.
func (m *Message) Release(now time.Time) {
	// Slots go back one by one, or a single slow recipient would keep the sender charged for all.
	if m.slots.Load() > 0 && m.slots.Add(-1) >= 0 {
		m.account.Add(-slotSize)
	}
	switch refs := m.refs.Add(-1); {
	case refs > 0:
		return
	case refs < 0:
		panic("outbox: message released twice")
	}
	payer, cost := m.payer, m.data.Cost()
	if m.waits.Load() == 0 {
		payer = nil
	}
	if m.tracked.by != nil {
		m.tracked.by.remove(now, m)
	}
	m.account.Add(-m.charged - max(int(m.slots.Swap(0)), 0)*slotSize)
	m.payer, m.account = nil, nil
	if class := sizeClass(len(m.buf)); class <= largestClass {
		messagePools[class].Put(m)
	}
	if payer != nil {
		payer.Refund(now, cost)
	}
}

func releaseAll(now time.Time, messages []*Message) {
	for _, m := range messages {
		m.Release(now)
	}
	clear(messages)
}
