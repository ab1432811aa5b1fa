package sdk

import (
	"cmp"
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/control/roomkey"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/pipe"
)

const (
	// silenceLimit is how late a relay's answer may be before the broker is asked whether the match has moved.
	silenceLimit = 300 * time.Millisecond
	renewTimeout = 5 * time.Second
	// firstJoinTries bounds a Join, whose caller is waiting to hear of a failure.
	firstJoinTries = 3
	// busyPatience lets in a crowd of thousands who all came at once.
	busyPatience = 20 * time.Second
)

var (
	// finalReasons end a pipe wherever they come from: no ticket will change them.
	finalReasons = []pipe.Reason{
		pipe.ErrLeft, pipe.ErrReplaced, pipe.ErrKicked, pipe.ErrMatchEnded, pipe.ErrTooLarge,
		pipe.ErrProtocol, pipe.ErrUnsupportedVersion, pipe.ErrTicketInvalid,
	}
	// staleReasons say that a ticket was overtaken before its first use. A restarted relay has a new certificate.
	staleReasons = []pipe.Reason{
		pipe.ErrTokenExpired, pipe.ErrWrongRelay, pipe.ErrMoved, pipe.ErrPinMismatch, pipe.ErrUnreachable,
	}
	// passingReasons leave a relay holding the membership, if it is alive.
	passingReasons = []pipe.Reason{
		pipe.ErrConnectionLost, pipe.ErrTimeout, pipe.ErrSlowReceiver, pipe.ErrUnreachable, pipe.ErrBusy, pipe.ErrLimitReached,
	}
	// ownerRefusals say that the owner of a direct pipe has restarted, or that the grant has run out.
	ownerRefusals = []pipe.Reason{pipe.ErrPinMismatch, pipe.ErrTokenInvalid, pipe.ErrTokenExpired}
)

func isFinal(cause *pipe.Error) bool { return slices.Contains(finalReasons, cause.Reason) }

// reconnector is the goroutine that keeps a pipe joined: it joins, watches, and finds the next ticket.
type reconnector struct {
	client     *Client
	pipe       *Pipe
	hostServer *hostServer // nil unless this player hosts the pipe

	ticket  Ticket
	nonce   frame.Nonce // the same for every try of one ticket
	renewed bool        // the ticket came from the renewal secret
	renewal string
	// held says that the ticket's relay may be holding the membership, and bySecret that the next join counts on it.
	held, bySecret bool
	release        func()    // frees the connection that a move has opened early
	lostAt         time.Time // zero until the pipe has been lost once
	lostRun        string    // the run that it was last joined on
	backoff        retries
	busyAt         time.Time // when the relay first turned the first join away
	failedJoins    int       // first joins that failed for another reason
	askErr         error     // why the last ask for a ticket failed
	// ownerRefusal is why the owner of a direct pipe will not take the grant back, once it has said so.
	ownerRefusal *pipe.Error
}

// nextTicket is a ticket to try next.
type nextTicket struct {
	Ticket
	renewed bool
}

// run returns why the pipe has closed for good.
func (r *reconnector) run(ctx context.Context) error {
	r.accept(nextTicket{Ticket: r.ticket})
	r.release = func() {}
	defer func() { r.release() }()
	for {
		dial, err := r.dialFunc()
		if err != nil {
			return err
		}
		ch := r.client.openChannel(r.pipe, r.ticket, dial, r.join())
		r.release()
		elsewhere := r.watch(ctx, ch)
		again := ctx.Err() == nil && !isFinal(ch.cause) && (!wait.IsClosed(ch.joined) || r.noteLoss(ch))
		r.client.closeChannel(ch, again && !r.lostAt.IsZero())
		r.held = r.held && slices.Contains(passingReasons, ch.cause.Reason)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case !again:
			return ch.cause
		case elsewhere != nil:
			r.accept(*elsewhere)
		case r.lostAt.IsZero():
			err = r.retryFirstJoin(ctx, ch.cause)
		default:
			err = r.findTicket(ctx, ch.cause)
		}
		if err != nil {
			return err
		}
	}
}

func (r *reconnector) join() frame.Join {
	p := r.pipe
	p.mu.Lock()
	defer p.mu.Unlock()
	join := frame.Join{
		Window: receiveWindow, Resuming: r.renewed, Nonce: r.nonce, Token: r.ticket.Token,
		Membership: p.membership, Received: p.received, Broadcasts: p.kept.broadcasts,
	}
	if r.bySecret {
		join.Resuming, join.BySecret, join.Token = true, true, r.renewal
	} else {
		join.Signature = r.signature()
	}
	return join
}

// signature shows that a ticket which crossed a room in the clear is in the right hands.
func (r *reconnector) signature() string {
	if r.ticket.App != grant.RoomApp || r.renewed || r.ticket.Signature != "" {
		return r.ticket.Signature
	}
	return roomkey.SignJoin(r.ticket.Token)
}

func (r *reconnector) dialFunc() (dialFunc, error) {
	if r.hostServer != nil {
		return r.hostServer.dial, nil
	}
	dialer, err := r.client.newDialer(r.ticket)
	return dialer.race, err
}

func (r *reconnector) accept(next nextTicket) {
	r.held, r.bySecret = r.held && next.Relay.Run == r.ticket.Relay.Run, false
	r.ticket, r.renewed, r.ownerRefusal = next.Ticket, next.renewed, nil
	_, _ = cryptorand.Read(r.nonce[:]) // it never fails
}

// noteLoss reports whether a channel that had joined is worth getting back, and if so tells the game.
func (r *reconnector) noteLoss(ch *channel) bool {
	r.pipe.mu.Lock()
	defer r.pipe.mu.Unlock()
	unread := ch.cause.Reason == pipe.ErrSlowReceiver && r.pipe.inbox.Full() // as opposed to a link that stalled
	if !ch.cause.Temporary || unread || r.pipe.leaveDue {
		return false
	}
	r.renewal, r.lostAt, r.lostRun, r.backoff = ch.renewal, time.Now(), r.ticket.Relay.Run, retries{}
	r.held, r.askErr = ch.resumes && r.ticket.Broker != "", nil
	r.pipe.announce(Event{Kind: EventReconnecting, Err: ch.cause})
	return true
}

// retryFirstJoin prepares another try at a pipe that has never been joined, or says why there will be none.
func (r *reconnector) retryFirstJoin(ctx context.Context, cause *pipe.Error) error {
	if cause.Reason == pipe.ErrBusy && r.busyAt.IsZero() {
		r.busyAt = time.Now()
	}
	var stale, last bool
	// A relay that is too busy cannot even refuse everyone, so its silence means the same.
	if cause.Reason == pipe.ErrBusy || cause.Reason == pipe.ErrUnreachable && !r.busyAt.IsZero() {
		last = time.Since(r.busyAt) >= busyPatience
	} else {
		r.failedJoins++
		stale, last = slices.Contains(staleReasons, cause.Reason), r.failedJoins >= firstJoinTries
	}
	if last || stale && r.client.config.NewTicket == nil || !stale && !cause.Temporary {
		return cause
	}
	if err := wait.Sleep(ctx, r.backoff.next(cause)); err != nil || !stale {
		return err // the same token and nonce will do, even if the relay has spent the token
	}
	next, err := r.askGame(ctx)
	if err != nil {
		return fmt.Errorf("%w; and asking for a new ticket: %w", cause, err)
	}
	r.accept(next)
	return nil
}

// findTicket keeps asking for a ticket until it has one, or says why there will be none.
func (r *reconnector) findTicket(ctx context.Context, cause *pipe.Error) error {
	if slices.Contains(ownerRefusals, cause.Reason) {
		r.ownerRefusal = cause
	}
	first := r.backoff.tries == 0
	pause := r.backoff.afterLoss(cause)
	if pause = max(pause, retryAfter(r.askErr)); r.bySecret && r.backoff.tries == 2 {
		pause = cause.RetryAfter // the relay has had its turn, and the broker has not been asked
	}
	for ; ; pause = r.backoff.next(r.askErr) {
		if timeout := r.client.config.ReconnectTimeout; time.Since(r.lostAt)+pause > timeout {
			return pipe.ErrUnreachable.Errorf("could not rejoin within %v; the last failure was %v", timeout, cmp.Or(r.askErr, error(cause)))
		}
		if err := wait.Sleep(ctx, pause); err != nil {
			return err
		}
		if r.bySecret = r.held; r.held && first {
			return nil
		}
		next, err := r.ask(ctx, cause.Reason)
		if r.askErr = err; err == nil {
			r.accept(next)
			return nil
		}
		if refusal, ok := errors.AsType[*pipe.Error](err); ok && (isFinal(refusal) || errors.Is(err, errCannotRenew)) {
			return refusal
		}
		if r.held { // the relay needs no broker to take the pipe back
			return nil
		}
	}
}

var errCannotRenew = errors.New("the grant cannot be renewed, and there is no Config.NewTicket")

// ask gets a ticket from the broker or, once the broker has refused the grant, from the game.
// A final failure holds a [*pipe.Error].
func (r *reconnector) ask(ctx context.Context, loss pipe.Reason) (nextTicket, error) {
	if r.ticket.Broker == "" && loss == pipe.ErrUnreachable && r.client.config.NewTicket != nil {
		// Only the game can know that the owner has moved. If it fails too, the old address is still worth trying.
		next, err := r.askGame(ctx)
		if err == nil && next.Relay.Run != "" && next.Relay.Run == r.lostRun && r.ownerRefusal == nil {
			next.Token, next.renewed = r.renewal, true // the same owner holds messages for the old grant
		}
		if err == nil || slices.Contains(finalReasons, pipe.ReasonOf(err)) {
			return next, err
		}
	}
	ticket, cause, err := r.renew(ctx, loss)
	if cause == nil {
		return nextTicket{ticket, true}, err
	}
	switch {
	case isFinal(cause):
		return nextTicket{}, cause
	case r.client.config.NewTicket == nil:
		return nextTicket{}, errors.Join(cause, errCannotRenew)
	}
	return r.askGame(ctx)
}

// refusesGrant tells a broker's last word from a status that asks for patience.
func refusesGrant(status int) bool {
	return status >= 400 && status < 500 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests
}

// renew returns a refusal if the grant is over, and an error if it is worth asking again.
func (r *reconnector) renew(ctx context.Context, loss pipe.Reason) (_ Ticket, refusal *pipe.Error, _ error) {
	if r.ticket.Broker == "" { // the owner of a direct pipe takes the renewal secret itself
		ticket := r.ticket
		ticket.Token = r.renewal
		return ticket, r.ownerRefusal, nil
	}
	ticket, err := r.askBroker(ctx, loss)
	if answer, ok := errors.AsType[*api.Error](err); ok && refusesGrant(answer.Status) {
		refusal = &pipe.Error{Reason: answer.Code, Message: answer.Message, Remote: true}
	}
	return ticket, refusal, err
}

func (r *reconnector) askBroker(ctx context.Context, loss pipe.Reason) (Ticket, error) {
	broker, err := r.client.broker(r.ticket)
	if err != nil {
		return Ticket{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, renewTimeout)
	defer cancel()
	var lostRun string
	if loss == pipe.ErrTimeout || loss == pipe.ErrConnectionLost || loss == pipe.ErrUnreachable {
		lostRun = r.ticket.Relay.Run
	}
	ticket, err := broker.Renew(ctx, r.renewal, lostRun)
	if errors.Is(err, pipe.ErrPinMismatch) && r.client.config.NewTicket != nil {
		// A broker with a new key, as after a restart of "culvert dev", knows none of the old one's grants.
		err = &api.Error{Code: pipe.ErrPinMismatch, Message: err.Error(), Status: http.StatusUnauthorized}
	}
	return ticket, err
}

func (r *reconnector) askGame(ctx context.Context) (nextTicket, error) {
	old := r.ticket
	if old.Token == r.renewal {
		old.Token = "" // unlike a spent token, the secret would still let someone in
	}
	ticket, err := r.client.config.NewTicket(ctx, old)
	switch reason := pipe.ReasonOf(err); {
	case reason == pipe.ErrKicked, reason == pipe.ErrMatchEnded:
		return nextTicket{}, reason.Errorf("Config.NewTicket said so: %v", err)
	case err != nil:
		return nextTicket{}, err
	case ticket.Player != r.pipe.player || ticket.Pipe != r.pipe.name:
		return nextTicket{}, pipe.ErrTicketInvalid.Errorf("Config.NewTicket must return a ticket for player %q and pipe %q",
			r.pipe.player, r.pipe.name)
	}
	return nextTicket{Ticket: ticket}, nil
}
