package sdk

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
)

const (
	// headStart is how long one transport has before the next is tried beside it. It covers a QUIC handshake
	// across an ocean, and the next transport still needs three round trips of its own to overtake.
	headStart = 300 * time.Millisecond
	// preferredHeadStart is long because TCP is seldom dropped in silence, and a crowd that tried both transports would
	// double a busy relay's handshakes.
	preferredHeadStart = 4 * time.Second
	dialTimeout        = 10 * time.Second
	// maxRoutes bounds what one ticket can make a client dial.
	maxRoutes = 8
	// maxTokenSize is several times the largest token, and well within a frame.
	maxTokenSize = 16 << 10
)

type dialFunc func(context.Context) (transport.Conn, *pipe.Error)

// dialer holds the ways to one relay, best first.
type dialer struct{ routes []route }

type route struct {
	transport transport.Transport
	url       string
	tls       *tls.Config
	headStart time.Duration
}

// newDialer also checks that the ticket has what a join needs.
func (c *Client) newDialer(ticket Ticket) (dialer, error) {
	if ticket.Token == "" || len(ticket.Token) > maxTokenSize {
		return dialer{}, pipe.ErrTicketInvalid.Errorf(
			`the ticket has no usable "token": pass one item of the broker's "tickets", unchanged`)
	}
	pinned, err := trust.RelayClient(ticket.Relay.CertificateHashes, c.config.RootCAs)
	if err != nil {
		return dialer{}, pipe.ErrTicketInvalid.Errorf(`the ticket's "certificateHashes" cannot be used: %v`, err)
	}
	var d dialer
	var names []string
	for _, t := range c.config.Transports {
		names = append(names, t.Name())
		for _, endpoint := range ticket.Relay.Endpoints {
			if endpoint.Transport == t.Name() && len(d.routes) < maxRoutes {
				r := route{t, endpoint.URL, pinned, headStart}
				if endpoint.Proxied {
					r.tls, _ = trust.RelayClient(nil, c.config.RootCAs) // only a hash can be wrong
				}
				if endpoint.Preferred && c.heedsPreferred {
					r.headStart = preferredHeadStart
					d.routes = slices.Insert(d.routes, 0, r)
				} else {
					d.routes = append(d.routes, r)
				}
			}
		}
	}
	if len(d.routes) == 0 {
		return dialer{}, pipe.ErrTicketInvalid.Errorf(
			"the ticket's relay has no endpoint for %s: use a transport that it lists", strings.Join(names, " or "))
	}
	return d, nil
}

// race returns the first connection to be made. Each route starts when the one before has failed or had its
// head start. It returns only when every dial has.
func (d dialer) race(ctx context.Context) (transport.Conn, *pipe.Error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	type result struct {
		conn transport.Conn
		err  error
	}
	results := make(chan result, len(d.routes))
	next := time.NewTimer(wait.Soon)
	defer next.Stop()

	var winner transport.Conn
	var failures []error
	for waiting, running := d.routes, 0; running > 0 || len(waiting) > 0; {
		select {
		case <-next.C:
			if len(waiting) == 0 {
				continue
			}
			r := waiting[0]
			waiting, running = waiting[1:], running+1
			next.Reset(r.headStart)
			go func() {
				conn, err := r.transport.Dial(ctx, r.url, r.tls)
				if err != nil {
					err = fmt.Errorf("%s: %w", r.url, err)
				}
				results <- result{conn, err}
			}()
		case r := <-results:
			running--
			switch {
			case r.err != nil:
				failures = append(failures, r.err)
				next.Reset(wait.Soon)
			case winner == nil:
				winner, waiting = r.conn, nil
				cancel()
			default:
				_ = r.conn.Close() // it lost the race, and has carried nothing
			}
		}
	}
	if winner != nil {
		return winner, nil
	}
	return nil, dialFailure(failures)
}

func dialFailure(failures []error) *pipe.Error {
	var details []string
	for _, err := range failures {
		if mismatch, ok := errors.AsType[*pipe.Error](err); ok && mismatch.Reason == pipe.ErrPinMismatch {
			return mismatch
		}
		details = append(details, err.Error())
	}
	cause := pipe.ErrUnreachable.Errorf(
		"cannot connect to the relay: check that it runs, and its public host and ports (%s)", strings.Join(details, "; "))
	if errors.Is(errors.Join(failures...), pipe.ErrBusy) {
		cause = pipe.ErrBusy.Errorf("the relay is busy with other newcomers: try again shortly (%s)", strings.Join(details, "; "))
	}
	cause.Temporary = true
	return cause
}
