package hub

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/culvert/culvert/internal/engine/drop"
	"github.com/culvert/culvert/internal/limit/limitflag"
	"github.com/culvert/culvert/internal/limit/memory"
	"github.com/culvert/culvert/pipe"
)

const (
	// modestUse is what a connection may hold and still have its unreliable data taken by a hub that is full.
	modestUse = 64 << 10
	// assemblyLife is well past the time for which a sender keeps trying to finish a large unreliable message.
	assemblyLife = 5 * time.Second
)

// pressure is how near a limit on memory is. Each step adds a measure, the mildest first.
type pressure int

const (
	lowPressure      pressure = iota
	moderatePressure          // from half: streams' windows shrink, as downloads fill any that they are given
	highPressure              // from three quarters: newcomers are refused, and all windows shrink
	fullPressure              // unreliable floods are dropped, and those furthest behind lose their pipes
)

func pressureOf(held, most int) pressure {
	switch {
	case held >= most:
		return fullPressure
	case held >= most-most/4:
		return highPressure
	case held >= most/2:
		return moderatePressure
	}
	return lowPressure
}

// queuedMemory is what waits in a hub. Each message is charged to the connection that sent it, and so to its app.
type queuedMemory struct {
	total memory.Account
	apps  map[string]*memory.Account // the hub's lock guards it; the broker's keys bound it
	// appCount is its length, for those who hold no lock.
	appCount atomic.Int64

	shedding sync.Mutex
	shedAt   time.Time // the earliest for the next shedding; the lock above guards it
}

// accountOf needs the hub's lock.
func (m *queuedMemory) accountOf(app string) *memory.Account {
	account := m.apps[app]
	if account == nil {
		account = &memory.Account{Parent: &m.total}
		m.apps[app] = account
		m.appCount.Add(1)
	}
	return account
}

// Queued is the memory that waiting messages and hearing tables take.
func (h *Hub) Queued() int { return h.memory.total.Held() }

// pressureOn spares an app that holds under half of an even share, so that one app's backlog costs no other anything.
func (h *Hub) pressureOn(app *memory.Account) pressure {
	total := h.Queued()
	s := pressureOf(total, h.limits.QueuedBytes)
	if s > lowPressure && app.Held()*int(h.memory.appCount.Load()) < total/2 {
		return lowPressure
	}
	return s
}

// pressure needs the connection to have had a pipe.
func (c *Conn) pressure() pressure {
	return max(c.hub.pressureOn(c.sent.Parent), pressureOf(c.sent.Held(), c.hub.limits.QueuedBytesPerConnection))
}

// takesOthersMemory reports whether the connection's next unreliable message would take memory that others need.
func (c *Conn) takesOthersMemory() bool {
	return c.sent.Held() > modestUse && c.pressure() == fullPressure
}

// checkMemory follows each frame that may have added to it, with no lock held.
func (c *Conn) checkMemory(now time.Time) error {
	limits := &c.hub.limits
	if c.sent.Held() > limits.QueuedBytesPerConnection {
		limits.Refused.By(limitflag.QueuedBytesPerConnection)
		return &pipe.Error{
			Reason: pipe.ErrLimitReached, Temporary: true, RetryAfter: time.Second,
			Message: "too much of what this connection sent is waiting for its receivers (--" +
				limitflag.QueuedBytesPerConnection + "): send on fewer pipes and streams at once",
		}
	}
	if c.hub.Queued() >= limits.QueuedBytes {
		c.hub.shed(now)
	}
	return nil
}

// freeAssembly needs the pipe's lock.
func (m *member) freeAssembly() {
	m.conn.sent.Add(-m.large.Size())
	if m.large.Free() {
		m.conn.box.Drops.Add(drop.Stale)
	}
}

// expireAssembly frees the buffer of a member that has begun no large message for a while.
func (m *member) expireAssembly(now time.Time, life time.Duration) {
	m.pipe.mu.Lock()
	defer m.pipe.mu.Unlock()
	if m.large.Size() > 0 && now.Sub(m.largeAt) >= life {
		m.freeAssembly()
	}
}
