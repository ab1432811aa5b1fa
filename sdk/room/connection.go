package room

import (
	"cmp"
	"context"
	"encoding"
	"errors"
	"fmt"
	"time"

	"github.com/culvert/culvert/internal/control/roomkey"
	"github.com/culvert/culvert/internal/net/litenet"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/relay/blitz"
)

// answerTimeout bounds the wait for a role, from a relay that keeps the connection alive but says nothing.
const answerTimeout = 15 * time.Second

// connection is one LiteNetLib connection to the relay. A connection keeps its role for life, so a promotion takes a second one.
// It is a litenet.Session, and the room's lock guards it.
type connection struct {
	*Room
	claim encoding.BinaryAppender // the next connection's request, once this one has been promoted
}

// run owns the room's connections, one after the other.
func (r *Room) run(ctx context.Context, request encoding.BinaryAppender) {
	for request != nil && ctx.Err() == nil {
		request = r.connect(ctx, request)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.end(pipe.ErrLeft)
	clear(r.clients)
	r.emit(Event{Kind: EventClosed, Err: r.err})
	close(r.done)
}

// connect makes a request on a new connection, and sees that connection to its end. It returns the next request.
func (r *Room) connect(ctx context.Context, request encoding.BinaryAppender) (next encoding.BinaryAppender) {
	c := &connection{Room: r}
	config := litenet.DialConfig{Address: r.config.Address, Key: r.config.Key, Network: r.config.Network}
	client, err := litenet.Dial(ctx, config, func(peer *litenet.Peer) litenet.Session {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.peer = peer
		if err := cmp.Or(r.write(litenet.Reliable, roomkey.Announcement(), nil), r.sendControl(request)); err != nil {
			r.end(err)
		}
		return c
	})
	if err != nil {
		r.fail(dialError(err))
		return nil
	}
	unanswered := time.AfterFunc(answerTimeout, c.giveUpUnlessAnswered)
	defer unanswered.Stop()
	select {
	case <-client.Done():
	case <-ctx.Done():
		client.Close(nil)
		<-client.Done()
	}
	return c.claim
}

func dialError(err error) error {
	switch {
	case errors.Is(err, litenet.ErrRejected):
		return ErrRejected
	case errors.Is(err, litenet.ErrNoAnswer):
		return fmt.Errorf("%w: %w", pipe.ErrUnreachable, err)
	case errors.Is(err, litenet.ErrInvalidProtocol):
		return fmt.Errorf("%w: %w", pipe.ErrUnsupportedVersion, err)
	}
	return err
}

func (c *connection) giveUpUnlessAnswered() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.claim == nil && (c.role == roleNone || c.role == roleClaimant) {
		c.end(pipe.ErrTimeout.Errorf("the relay did not answer the request in %v", answerTimeout))
	}
}

// Drained implements litenet.Session.
func (c *connection) Drained(time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drained = c.err != nil && c.peer.Acknowledged()
	c.changed.Broadcast()
}

// Closed implements litenet.Session.
func (c *connection) Closed(_ time.Time, reason litenet.Reason, data []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch farewell := c.farewell(data); {
	case farewell != nil:
		c.end(farewell)
	case c.role == roleCandidate && c.err == nil:
		c.role = roleClaimant
	case reason == litenet.ReasonTimeout || reason == litenet.ReasonStalled:
		c.end(pipe.ErrTimeout.Errorf("the relay stopped answering"))
	case reason == litenet.ReasonRemote:
		c.end(closedByRelay(pipe.ErrConnectionLost, "the relay closed the connection without a reason"))
	default:
		c.end(pipe.ErrConnectionLost.Errorf("the connection to the relay ended (%s)", reason))
	}
}

// farewell returns the reason in a final message, or nil for any other. A relay may send it as an ordinary message,
// as the data of its Disconnect, or as both.
func (c *connection) farewell(message []byte) error {
	var refusal blitz.Error
	if refusal.Parse(message) == nil {
		return refusal.Code
	}
	if c.role != roleHost && new(blitz.Disconnected).Parse(message) == nil {
		return closedByRelay(pipe.ErrKicked, "removed from the room, or its host has left")
	}
	return nil
}

func closedByRelay(reason pipe.Reason, message string) error {
	return &pipe.Error{Reason: reason, Message: message, Remote: true}
}

// sendControl needs the lock.
func (r *Room) sendControl(m encoding.BinaryAppender) error {
	message, err := m.AppendBinary(nil)
	if err != nil {
		return err
	}
	return r.write(litenet.Reliable, message, nil)
}

// write needs the lock.
func (r *Room) write(mode litenet.Mode, head, body []byte) error {
	if err := r.peer.Send(mode, head, body); err != nil {
		return fmt.Errorf("%w: %w", pipe.ErrConnectionLost, err)
	}
	return nil
}
