package sdk

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/pipe"
)

// redialAfter is how long a relay may stay silent while the broker answers and vouches for it. Then the connection is taken
// for dead, as after a change of network. It is long because a new one ends the streams.
const redialAfter = 6 * time.Second

// redialBesidePath is shorter, since a sealed path that works shows that the fault is the stream's alone. It still
// outlasts a relay that is busy with a crowd.
const redialBesidePath = 2 * time.Second

// watch returns once the channel has ended, with the ticket to try next if it has one. While the relay is silent it asks
// for a ticket, and gives the channel up only for one that names another run of a relay.
func (r *reconnector) watch(ctx context.Context, ch *channel) (elsewhere *nextTicket) {
	timer := time.NewTimer(silenceLimit)
	defer timer.Stop()
	var asking retries
	var vouchedAt time.Time // since when the broker has named the silent relay
	for moving := false; ; {
		select {
		case <-ch.ended:
			return elsewhere
		case <-ctx.Done():
			ch.end(errLeft)
			return nil
		case <-ch.moving:
			moving = true
		case <-timer.C:
		}
		ch.sendHearing(time.Now())
		if ch.expireMissing(time.Now()); wait.IsClosed(ch.joined) {
			r.renewal = ch.renewal
		}
		patience, loss := ch.conn.untilSilent(), pipe.ErrTimeout
		if moving && patience > 0 {
			loss = pipe.ErrMoved
		} else if patience > 0 || r.renewal == "" {
			timer.Reset(max(patience, silenceLimit/4))
			asking, vouchedAt = retries{}, time.Time{}
			continue
		}
		next, err := r.askWhile(ctx, ch, loss)
		switch refusal, _ := errors.AsType[*pipe.Error](err); {
		case refusal != nil && isFinal(refusal):
			ch.end(refusal)
		case err != nil:
			vouchedAt = time.Time{}
		case loss == pipe.ErrMoved:
			r.prepareMove(ctx, ch, next.Ticket)
			elsewhere, moving = &next, false
		case next.Relay.Run != r.ticket.Relay.Run:
			ch.end(&pipe.Error{Reason: pipe.ErrMoved, Message: "the relay went silent and has been replaced", Temporary: true})
			return &next
		case vouchedAt.IsZero():
			vouchedAt = time.Now()
		case time.Since(vouchedAt) >= ch.conn.redialDelay() && ch.conn.untilSilent() <= 0:
			ch.conn.abandon()
		}
		timer.Reset(asking.next(err))
	}
}

// askWhile gives up if a channel that had joined ends meanwhile, since its relay may take it back at once.
func (r *reconnector) askWhile(ctx context.Context, ch *channel, loss pipe.Reason) (nextTicket, error) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	watching.Go(func() {
		select {
		case <-ch.ended:
			if wait.IsClosed(ch.joined) {
				cancel()
			}
		case <-ctx.Done():
		}
	})
	return r.ask(ctx, loss)
}

// prepareMove connects to the next relay, and then tells this one, which sends all its members on at once.
func (r *reconnector) prepareMove(ctx context.Context, ch *channel, next Ticket) {
	if dialer, err := r.client.newDialer(next); err == nil { // or else the join reports it
		r.release()
		var conn *connection
		conn, r.release = r.client.reserve(next, dialer.race)
		select {
		case <-conn.settled:
		case <-ch.ended:
		case <-ctx.Done():
		}
	}
	outbox.Control(ch.conn.box, frame.Moving{Channel: ch.id})
}
