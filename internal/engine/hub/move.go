package hub

import (
	"time"

	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/pipe"
)

// MoveTime is how long members get to connect to their next relay. It is under that relay's [JoinTimeout].
const MoveTime = 2 * time.Second

// move is an eviction that waits for its members to be ready, so that they all change relays in the same moment.
type move struct {
	match   *match
	target  grant.Match
	cause   *pipe.Error
	until   time.Time
	waitFor map[*member]bool
}

// Move is Evict, once the members have connected to their next relay or had time to.
func (h *Hub) Move(now time.Time, target grant.Match, cause *pipe.Error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	m := h.match(target)
	if m.Generation > target.Generation {
		return
	} else if m.move != nil {
		m.move.target = target
		return
	}
	m.move = &move{match: m, target: target, cause: cause, until: now.Add(MoveTime), waitFor: map[*member]bool{}}
	for _, who := range m.roster() {
		if who.resumes && !who.gone { // which changes only with the hub locked too
			m.move.waitFor[who] = true
			outbox.Control(who.conn.box, frame.Moving{Channel: who.channel})
		}
	}
	if len(m.move.waitFor) == 0 {
		h.finishMove(now, m.move)
		return
	}
	h.moves.Push(m.move)
	h.noteExpiry()
}

func (c *Conn) handleMoving(now time.Time, body []byte) error {
	ready, err := frame.ParseMoving(body)
	who, h := c.member(ready.Channel), c.hub
	if err != nil || who == nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if move := h.match(who.Match).move; move != nil {
		if delete(move.waitFor, who); len(move.waitFor) == 0 {
			h.finishMove(now, move)
		}
	}
	return c.stray(now, len(body)) // since it takes the hub's lock
}

func (h *Hub) finishMove(now time.Time, move *move) {
	m := move.match
	if m.move != move {
		return
	}
	m.move = nil
	if held := h.matches[m.Instance]; (held == nil || held == m) && m.Generation <= move.target.Generation {
		h.dissolve(now, m, move.cause)
	}
}

// Moving reports whether any match waits for its members to be ready.
func (h *Hub) Moving() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	for h.moves.Len() > 0 && (*h.moves.Front()).match.move != *h.moves.Front() {
		h.moves.Pop()
	}
	return h.moves.Len() > 0
}
