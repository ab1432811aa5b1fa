package hub

import (
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/limit/limitflag"
	"github.com/culvert/culvert/pipe"
)

// Priority is a player's claim on a relay that is short of room: the higher, the more others are waiting for it.
type Priority int

// The priorities.
const (
	Starting  Priority = iota // its match has no members here
	Joining                   // its match has
	Returning                 // it has been in the pipe lately, here or on another relay
)

// priorityOf needs the hub's lock. A renewed token counts only once, as the broker limits how many a player gets.
func (h *Hub) priorityOf(m *match, pass grant.Pass) Priority {
	switch p := m.pipes[pass.Pipe]; {
	case pass.Renewed && !h.spent.holds(pass.TokenID), p != nil && p.knows(pass.Player):
		return Returning
	case m.Members > 0:
		return Joining
	}
	return Starting
}

// enter needs the hub's lock. It turns newcomers away while there is still room for those who are playing.
func (c *Conn) enter(app string, priority Priority) *pipe.Error {
	account := c.hub.memory.accountOf(app)
	switch {
	case c.sent.Parent != nil && c.sent.Parent != account:
		return pipe.ErrWrongPlayer.Errorf("this connection belongs to another app: open another for app %q", app)
	case c.sent.Parent != nil:
		return nil
	case priority < Returning && c.hub.pressureOn(account) >= highPressure:
		refusal := c.hub.refuse(limitflag.QueuedBytes, "the relay is short of memory for queues: try again shortly")
		refusal.Temporary = true
		return refusal
	case c.Admit != nil:
		if refusal := c.Admit(app, priority); refusal != nil {
			return refusal
		}
	}
	c.sent.Parent = account
	c.box.ChargeTo(account)
	return nil
}
