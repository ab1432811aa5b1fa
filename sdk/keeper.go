package sdk

import (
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
	// silenceLimit is how long a relay may be silent before the broker is asked whether the match has moved.
	silenceLimit = 1500 * time.Millisecond
	renewTimeout = 5 * time.Second
	// firstJoinTries bounds a Join, whose caller is waiting to hear of a failure.
	firstJoinTries = 3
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
	// disowningReasons say that the owner of a direct pipe has restarted, or that the grant has run out.
	disowningReasons = []pipe.Reason{pipe.ErrPinMismatch, pipe.ErrTokenInvalid, pipe.ErrTokenExpired}
)

func isFinal(cause *pipe.Error) bool { return slices.Contains(finalReasons, cause.Reason) }

// keeper is the goroutine that keeps a pipe seated: it joins, watches, and finds the next ticket.
type keeper struct {
	client *Client
	pipe   *Pipe
	venue  *venue // nil unless this player hosts the pipe

	ticket  Ticket
	nonce   frame.Nonce // the same for every try of one ticket
	renewed bool        // the ticket came from the renewal secret
	renewal string
	lostAt  time.Time // zero until the pipe has been lost once
	backoff retries
	// disowned is why the owner of a direct pipe will not take the grant back, once it has said so.
	disowned *pipe.Error
}

// offer is a ticket to try next.
type offer struct {
	Ticket
	renewed bool
}

// keep returns why the pipe has closed for good.
func (k *keeper) keep(ctx context.Context) error {
	k.accept(offer{Ticket: k.ticket})
	for {
		dial, err := k.dialFunc()
		if err != nil {
			return err
		}
		s := k.client.takeSeat(k.pipe, k.ticket, dial, frame.Join{
			Window: receiveWindow, Resuming: k.renewed, Nonce: k.nonce, Token: k.ticket.Token, Signature: k.signature(),
		})
		elsewhere := k.watch(ctx, s)
		k.client.freeSeat(s)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case isFinal(s.cause), wait.IsClosed(s.joined) && !k.noteLoss(s):
			return s.cause
		case elsewhere != nil:
			k.accept(*elsewhere)
		case k.lostAt.IsZero():
			err = k.retryFirstJoin(ctx, s.cause)
		default:
			err = k.findTicket(ctx, s.cause)
		}
		if err != nil {
			return err
		}
	}
}

// signature shows that a ticket which crossed a room in the clear is in the right hands.
func (k *keeper) signature() string {
	if k.ticket.App != grant.RoomApp || k.renewed || k.ticket.Signature != "" {
		return k.ticket.Signature
	}
	return roomkey.SignJoin(k.ticket.Token)
}

func (k *keeper) dialFunc() (dialFunc, error) {
	if k.venue != nil {
		return k.venue.dial, nil
	}
	dialer, err := k.client.newDialer(k.ticket)
	return dialer.race, err
}

func (k *keeper) accept(next offer) {
	k.ticket, k.renewed, k.disowned = next.Ticket, next.renewed, nil
	_, _ = cryptorand.Read(k.nonce[:]) // it never fails
}

// watch returns once the seat has ended. While the relay is silent it asks for a ticket, and gives the seat up
// only for one that names another run of a relay. So an outage that passes costs nothing reliable.
func (k *keeper) watch(ctx context.Context, s *seat) (elsewhere *offer) {
	timer := time.NewTimer(silenceLimit)
	defer timer.Stop()
	var asking retries
	for {
		select {
		case <-s.ended:
			return nil
		case <-ctx.Done():
			s.end(errLeft)
			return nil
		case <-timer.C:
		}
		if wait.IsClosed(s.joined) {
			k.renewal = s.renewal
		}
		if silence := s.conn.silence(); silence < silenceLimit || k.renewal == "" {
			timer.Reset(max(silenceLimit-silence, heartbeat))
			asking = retries{}
			continue
		}
		next, err := k.ask(ctx, pipe.ErrTimeout)
		if refusal, ok := errors.AsType[*pipe.Error](err); ok && isFinal(refusal) {
			s.end(refusal)
		} else if err == nil && next.Relay.Run != k.ticket.Relay.Run {
			s.end(&pipe.Error{Reason: pipe.ErrMoved, Message: "the relay went silent and has been replaced", Temporary: true})
			return &next
		}
		timer.Reset(asking.next(err))
	}
}

// noteLoss reports whether a seat that had joined is worth getting back, and if so tells the game.
func (k *keeper) noteLoss(s *seat) bool {
	k.pipe.mu.Lock()
	defer k.pipe.mu.Unlock()
	unread := s.cause.Reason == pipe.ErrSlowReceiver && k.pipe.inbox.Full() // as opposed to a link that stalled
	if !s.cause.Temporary || unread || k.pipe.leaving {
		return false
	}
	k.renewal, k.lostAt, k.backoff = s.renewal, time.Now(), retries{}
	k.pipe.announce(Event{Kind: EventReconnecting, Err: s.cause})
	return true
}

// retryFirstJoin prepares another try at a pipe that has never been joined, or says why there will be none.
func (k *keeper) retryFirstJoin(ctx context.Context, cause *pipe.Error) error {
	stale := slices.Contains(staleReasons, cause.Reason)
	if k.backoff.tries+1 >= firstJoinTries || stale && k.client.config.NewTicket == nil || !stale && !cause.Temporary {
		return cause
	}
	if err := wait.Sleep(ctx, k.backoff.next(cause)); err != nil || !stale {
		return err // the same token and nonce will do, even if the relay has spent the token
	}
	next, err := k.askGame(ctx)
	if err != nil {
		return fmt.Errorf("%w; and asking for a new ticket: %w", cause, err)
	}
	k.accept(next)
	return nil
}

// findTicket keeps asking for a ticket until it has one, or says why there will be none.
func (k *keeper) findTicket(ctx context.Context, cause *pipe.Error) error {
	if slices.Contains(disowningReasons, cause.Reason) {
		k.disowned = cause
	}
	pause := k.backoff.afterLoss(cause)
	for last := error(cause); ; pause = k.backoff.next(last) {
		if timeout := k.client.config.ReconnectTimeout; time.Since(k.lostAt)+pause > timeout {
			return pipe.ErrUnreachable.Errorf("could not rejoin within %v; the last failure was %v", timeout, last)
		}
		if err := wait.Sleep(ctx, pause); err != nil {
			return err
		}
		next, err := k.ask(ctx, cause.Reason)
		if err == nil {
			k.accept(next)
			return nil
		}
		if refusal, ok := errors.AsType[*pipe.Error](err); ok && (isFinal(refusal) || errors.Is(err, errCannotRenew)) {
			return refusal
		}
		last = err
	}
}

var errCannotRenew = errors.New("the grant cannot be renewed, and there is no Config.NewTicket")

// ask gets a ticket from the broker or, once the broker has refused the grant, from the game.
// A final failure holds a [*pipe.Error].
func (k *keeper) ask(ctx context.Context, loss pipe.Reason) (offer, error) {
	if k.ticket.Broker == "" && loss == pipe.ErrUnreachable && k.client.config.NewTicket != nil {
		// Only the game can know that the owner has moved. If it fails too, the old address is still worth trying.
		if next, err := k.askGame(ctx); err == nil || slices.Contains(finalReasons, pipe.ReasonOf(err)) {
			return next, err
		}
	}
	ticket, cause, err := k.renew(ctx)
	if cause == nil {
		return offer{ticket, true}, err
	}
	switch {
	case isFinal(cause):
		return offer{}, cause
	case k.client.config.NewTicket == nil:
		return offer{}, errors.Join(cause, errCannotRenew)
	}
	return k.askGame(ctx)
}

// refusesGrant tells a broker's last word from a status that asks for patience.
func refusesGrant(status int) bool {
	return status >= 400 && status < 500 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests
}

// renew returns a refusal if the grant is over, and an error if it is worth asking again.
func (k *keeper) renew(ctx context.Context) (_ Ticket, refusal *pipe.Error, _ error) {
	if k.ticket.Broker == "" { // the owner of a direct pipe takes the renewal secret itself
		ticket := k.ticket
		ticket.Token = k.renewal
		return ticket, k.disowned, nil
	}
	ticket, err := k.askBroker(ctx)
	if answer, ok := errors.AsType[*api.Error](err); ok && refusesGrant(answer.Status) {
		refusal = &pipe.Error{Reason: answer.Code, Message: answer.Message, Remote: true}
	}
	return ticket, refusal, err
}

func (k *keeper) askBroker(ctx context.Context) (Ticket, error) {
	broker, err := k.client.broker(k.ticket)
	if err != nil {
		return Ticket{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, renewTimeout)
	defer cancel()
	ticket, err := broker.Renew(ctx, k.renewal)
	if errors.Is(err, pipe.ErrPinMismatch) && k.client.config.NewTicket != nil {
		// A broker with a new key, as after a restart of "culvert dev", knows none of the old one's grants.
		err = &api.Error{Code: pipe.ErrPinMismatch, Message: err.Error(), Status: http.StatusUnauthorized}
	}
	return ticket, err
}

func (k *keeper) askGame(ctx context.Context) (offer, error) {
	old := k.ticket
	if old.Token == k.renewal {
		old.Token = "" // unlike a spent token, the secret would still let someone in
	}
	ticket, err := k.client.config.NewTicket(ctx, old)
	switch reason := pipe.ReasonOf(err); {
	case reason == pipe.ErrKicked, reason == pipe.ErrMatchEnded:
		return offer{}, reason.Errorf("Config.NewTicket said so: %v", err)
	case err != nil:
		return offer{}, err
	case ticket.Player != k.pipe.player || ticket.Pipe != k.pipe.name:
		return offer{}, pipe.ErrTicketInvalid.Errorf("Config.NewTicket must return a ticket for player %q and pipe %q",
			k.pipe.player, k.pipe.name)
	}
	return offer{Ticket: ticket}, nil
}
