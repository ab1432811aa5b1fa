package hub

import (
	"sort"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/pipe"
)

// handleSharedData is StreamData on each stream of a list, with one copy and one charge to the rate.
func (c *Conn) handleSharedData(now time.Time, body []byte) error {
	f, err := frame.ParseSharedData(body)
	if err != nil {
		return err
	}
	var room [frame.MaxSharedStreams]*streamEnd
	ends := room[:0]
	for _, id := range f.Streams {
		if e := c.stream(id); e != nil {
			if ends = append(ends, e); e.member != ends[0].member {
				return pipe.ErrProtocol.Errorf("streams %d and %d are in different pipes, so they cannot share data", ends[0].id, id)
			}
		}
	}
	if len(ends) == 0 {
		return nil
	}
	p := ends[0].member.pipe
	p.mu.Lock()
	defer p.mu.Unlock()
	ends[0].member.bytes.Sent += uint64(len(f.Payload))
	data := frame.Data{Payload: f.Payload}
	message := outbox.NewMessage(data, nil)
	defer message.Release(now)
	message.Charge(now, &c.sent, len(ends))
	for _, e := range ends {
		if e.closed {
			continue
		}
		if !e.accepted || e.ended {
			return pipe.ErrProtocol.Errorf("SharedData is out of place in stream %d", e.id)
		}
		if err := e.meter.charge(data.Cost(), len(ends)); err != nil {
			return err
		}
		e.peer.member.bytes.Received += uint64(len(f.Payload))
		e.peer.out.PushShared(now, message, &e.meter)
	}
	return nil
}

// levelStreams divides what a member's rate has to spare, first among its streams with the least credit. Streams that
// share data go at the pace of that one. Offers count while streams are being accepted. It needs the pipe's lock.
func (m *member) levelStreams(now time.Time, withOffers bool) {
	if m.meter.limiter == nil {
		return
	}
	spare, window := spareForStreams(now, m.meter.limiter), m.conn.hub.limits.streamWindow()
	if len(m.streams) < 2 || spare/len(m.streams) >= window {
		m.streamLevel.Store(0)
		return
	}
	type need struct{ credit, most int }
	var needs []need
	for e := range m.streams {
		if e.accepted {
			credit, unpaid := e.meter.balance()
			needs = append(needs, need{credit, unpaid})
		} else if withOffers && e.opener {
			needs = append(needs, need{0, window})
		}
	}
	level := sort.Search(window, func(level int) bool {
		cost := 0
		for _, n := range needs {
			cost += min(max(level-n.credit, 0), n.most)
		}
		return cost > spare
	})
	m.streamLevel.Store(int32(max(level, 2*leastCredit)))
}
