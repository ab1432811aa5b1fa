package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/brokerclient"
	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/pipe"
)

// checkBroker reports whether the broker can be asked about its relays.
func (e *examination) checkBroker(ctx context.Context, c *chart, base *url.URL) bool {
	where := addressOf(base) + "/tcp"
	answer, err := e.getHealth(ctx, base, e.BrokerPin)
	switch {
	case errors.Is(err, pipe.ErrPinMismatch):
		c.fail("certificate", where+" shows a key that is not the pinned one",
			"give the pin that the broker prints when it starts as --broker-pin, and check that --broker leads to it")
	case isCertificateError(err):
		c.fail("certificate", fmt.Sprintf("%s: %v", where, err),
			"if the broker printed a pin when it started, give it as --broker-pin; if not, "+authorityCure(err))
	case err != nil:
		c.fail("reach", where+": "+e.explain(err), brokerReachCure(err, portOf(base)))
	case answer.status != http.StatusOK:
		c.fail("reach", fmt.Sprintf("%s answered /health with HTTP %d", where, answer.status), healthCure(answer))
	default:
		c.pass("reach", base.String()+" is healthy")
		if answer.certificate != nil {
			checkAcceptedCertificate(c, where, answer.certificate, e.BrokerPin != "")
		}
		e.brokerClock = answer.clock
		checkBrokerClock(c, answer.clock)
		return true
	}
	return false
}

func (e *examination) getHealth(ctx context.Context, base *url.URL, pin string) (httpAnswer, error) {
	trusted, err := trust.BrokerClient(pin, e.RootCAs)
	if err != nil {
		return httpAnswer{}, err
	}
	return e.get(ctx, base.JoinPath("health"), trusted)
}

func brokerReachCure(err error, port string) string {
	if _, unresolved := errors.AsType[*net.DNSError](err); unresolved {
		return "correct the name in --broker, or add its DNS record"
	}
	if isNotTLS(err) {
		return "the port does not speak TLS: use http:// in --broker, with no pin"
	}
	return fmt.Sprintf("check that the broker runs, that --broker names it, and that %s/tcp is open to this machine", port)
}

func healthCure(answer httpAnswer) string {
	switch answer.status {
	case http.StatusBadRequest:
		return "the port probably speaks TLS: use https:// in --broker"
	case http.StatusServiceUnavailable:
		return cmp.Or(answer.refusal, "the broker is stopping or cannot reach its Redis, or a proxy cannot reach the broker: see their logs")
	case http.StatusTooManyRequests:
		return "try again shortly; behind a proxy, set the broker's --trusted-proxies"
	default:
		return "check that --broker names the broker's port and path, and that any proxy passes requests on"
	}
}

// checkRenewalURL looks at the address in tickets, whose fault otherwise shows only when a player reconnects.
func (e *examination) checkRenewalURL(ctx context.Context, c *chart, ticket api.Ticket) {
	const cure = "set the broker's --public-url to the URL at which players reach it"
	base, err := brokerclient.ParseURL(ticket.Broker)
	if err != nil {
		c.fail("renewal", "tickets are unusable: "+err.Error(), cure)
		return
	}
	named := "tickets name " + base.String()
	if trust.IsLoopback(base.Hostname()) && !trust.IsLoopback(e.brokerHost) {
		c.fail("renewal", named+", which is each player's own machine", cure)
		return
	}
	switch answer, err := e.getHealth(ctx, base, ticket.BrokerPin); {
	case isCertificateError(err) && ticket.BrokerPin == "":
		c.fail("renewal", fmt.Sprintf("%s: %v", named, err), authorityCure(err)+", or "+cure)
	case err != nil:
		c.fail("renewal", named+": "+e.explain(err), fmt.Sprintf("%s, and open %s/tcp", cure, portOf(base)))
	case answer.status != http.StatusOK:
		c.fail("renewal", fmt.Sprintf("%s, which answered /health with HTTP %d", named, answer.status), cure)
	default:
		c.pass("renewal", named+", which answers")
	}
}

// checkKey asks about a match that does not exist, which needs no relay and changes nothing.
func (e *examination) checkKey(ctx context.Context, c *chart) (accepted bool) {
	if e.APIKey == "" {
		return false
	}
	switch err := e.call(ctx, http.MethodGet, "/v1/matches/"+newMatchName(), e.APIKey, nil, nil); {
	case err == nil || errors.Is(err, api.ErrUnknownMatch):
		c.pass("api key", "accepted")
		return true
	case errors.Is(err, api.ErrUnauthorized):
		c.fail("api key", e.BrokerURL+" does not accept the key",
			"set CULVERT_API_KEY to a key from the broker's CULVERT_API_KEYS, without the app and colon before it")
	default:
		c.fail("api key", e.BrokerURL+": "+e.explain(err), seeBrokerLog)
	}
	return false
}

const seeBrokerLog = "see the broker's log, and check that any proxy passes on every route under /v1"
