package doctor

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/sdk"
)

const (
	// reliableSize fills several packets, so that it stalls on a path that drops full ones.
	reliableSize = 16 << 10
	// unreliableSize fits one datagram.
	unreliableSize = 1000
	resendInterval = 100 * time.Millisecond
	// maxEndpoints bounds what one ticket can have dialled.
	maxEndpoints = 8

	seeRelayLog    = "see the relay's log, and check that it runs the same version as this command"
	otherRelayCure = "another relay answers there, or this one has just restarted: " + publicHostCure
)

var errNoTickets = errors.New("the broker gave no tickets")

func (e *examination) checkMessages(ctx context.Context, c *chart, r *target, udpWorks, tcpWorks bool) {
	if r.match == "" {
		if e.APIKey != "" {
			c.skip("messages", "no ticket named this relay")
		}
		return
	}
	endpoints := r.endpoints[:min(len(r.endpoints), maxEndpoints)]
	findings := mapBounded(endpoints, func(endpoint transport.Endpoint) []Finding {
		own := chart{subject: c.subject}
		t := e.transportNamed(endpoint.Transport)
		_, overTCP := t.(transport.WebSocket)
		switch {
		case t == nil:
			own.skip(endpoint.Transport, "this command lacks that transport")
		case overTCP && !tcpWorks || !overTCP && !udpWorks:
			own.skip(endpoint.Transport, "its port failed above")
		default:
			if err := e.sendThrough(ctx, r, t, []transport.Endpoint{endpoint}, false); err != nil {
				own.fail(t.Name(), endpoint.URL+": "+e.explain(err), messageCure(err))
			} else {
				own.pass(t.Name(), "messages crossed "+endpoint.URL)
			}
		}
		return own.findings
	})
	c.findings = append(c.findings, slices.Concat(findings...)...)
	e.checkSealed(ctx, c, r)
}

var errNotSealed = errors.New("the sealed path did not come up")

// checkSealed only warns, since players do without the path. It uses QUIC, which goes to the same port.
func (e *examination) checkSealed(ctx context.Context, c *chart, r *target) {
	quic := transport.QUIC{Network: e.Network}
	if !slices.ContainsFunc(c.findings, func(f Finding) bool { return f.Check == quic.Name() && f.Verdict == Passed }) {
		c.skip("sealed", "QUIC did not pass on the same port")
	} else if err := e.sendThrough(ctx, r, quic, r.endpoints, true); err != nil {
		c.warn("sealed", e.explain(err)+", so voice costs the relay several times as much",
			"upgrade the relay, and have any firewall or load balancer pass all UDP to its pipe port, not only QUIC")
	} else {
		c.pass("sealed", "sealed datagrams crossed "+r.address())
	}
}

func (e *examination) transportNamed(name string) transport.Transport {
	for _, t := range []transport.Transport{
		transport.QUIC{Network: e.Network}, transport.WebSocket{Network: e.Network}, transport.WebTransport{Network: e.Network},
	} {
		if t.Name() == name {
			return t
		}
	}
	return nil
}

func messageCure(err error) string {
	switch {
	case errors.Is(err, pipe.ErrClockSkew), errors.Is(err, pipe.ErrTokenExpired):
		return clockCure
	case errors.Is(err, pipe.ErrWrongRelay), errors.Is(err, pipe.ErrPinMismatch):
		return otherRelayCure
	case errors.Is(err, pipe.ErrTokenInvalid):
		return "give every broker the same --signing-key, and check that the address leads to a relay of this fleet"
	case errors.Is(err, errNoTickets):
		return seeBrokerLog
	case errors.Is(err, pipe.ErrUnreachable), isTimeout(err):
		return "probes pass but traffic does not: check that any proxy passes WebSocket upgrades, " +
			"that no firewall filters the protocol, and the path's MTU"
	default:
		return seeRelayLog
	}
}

// sendThrough joins two players by one transport, and has one send to the other.
func (e *examination) sendThrough(
	ctx context.Context, r *target, t transport.Transport, endpoints []transport.Endpoint, sealed bool,
) error {
	pipeName := rand.Text()
	tickets, err := e.requestTickets(ctx, r.region, r.match,
		api.Member{Player: "receiver-" + pipeName, Pipe: pipeName}, api.Member{Player: "sender-" + pipeName, Pipe: pipeName})
	if err != nil {
		return fmt.Errorf("%w: %s", errNoTickets, e.explain(err))
	}
	ctx, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	var pipes []*sdk.Pipe
	for _, ticket := range tickets {
		if ticket.Relay.ID != r.id {
			return fmt.Errorf("the relay went silent, and the broker moved the match to %s", ticket.Relay.ID)
		}
		ticket.Relay.Endpoints, ticket.Relay.CertificateHashes = endpoints, r.pins // a first certificate changes both
		client := sdk.NewClient(sdk.Config{
			Transports: []transport.Transport{t}, RootCAs: e.RootCAs, Network: e.Network, RelayOnly: true, NoSealedDatagrams: !sealed,
		})
		defer client.Close()
		joined, err := client.Join(ctx, ticket)
		if err != nil {
			return err
		}
		for sealed && !joined.Stats().Sealed {
			if wait.Sleep(ctx, resendInterval/10) != nil {
				return errNotSealed
			}
		}
		pipes = append(pipes, joined)
	}
	receiver, sender := pipes[0], pipes[1]
	if err := deliver(ctx, sender, receiver, pipe.Reliable, reliableSize); err != nil {
		return err
	}
	return deliver(ctx, sender, receiver, pipe.Unreliable, unreliableSize)
}

// deliver repeats an unreliable message until it arrives, since losing one is no fault.
func deliver(ctx context.Context, sender, receiver *sdk.Pipe, delivery pipe.Delivery, size int) error {
	data := make([]byte, size)
	_, _ = rand.Read(data) // it never fails
	for first := true; ctx.Err() == nil; first = false {
		if first || delivery != pipe.Reliable {
			if err := sender.SendMessage(ctx, sdk.Message{Data: data, Delivery: delivery}); err != nil {
				return err
			}
		}
		if arrives(ctx, receiver, data) {
			return nil
		}
		if err := errors.Join(sender.Err(), receiver.Err()); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func arrives(ctx context.Context, receiver *sdk.Pipe, data []byte) bool {
	ctx, cancel := context.WithTimeout(ctx, resendInterval)
	defer cancel()
	for event := range receiver.Events(ctx) {
		if event.Kind == sdk.EventMessage && bytes.Equal(event.Data, data) {
			return true
		}
	}
	return false
}
