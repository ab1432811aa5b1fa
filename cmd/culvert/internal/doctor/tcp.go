package doctor

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
)

type tcpOutcome struct {
	httpAnswer
	err error
}

func (o tcpOutcome) reached() bool {
	return o.err == nil || isCertificateError(o.err) || isNotTLS(o.err)
}

// probeTCP uses no proxy, as the WebSocket transport uses none.
func (e *examination) probeTCP(ctx context.Context, r *target, trusted *tls.Config) (o tcpOutcome) {
	o.httpAnswer, o.err = e.get(ctx, r.http, trusted)
	if r.guessed && isNotTLS(o.err) {
		plain := *r.http
		plain.Scheme = "http"
		o.httpAnswer, o.err = e.get(ctx, &plain, nil)
	}
	return o
}

func (e *examination) checkTCP(c *chart, r *target, o tcpOutcome, udpFailed bool) (works bool) {
	const strangerCure = "something else answers there: check the relay's --public-host and where the port is forwarded, " +
		"and that any proxy passes on /v1/probe and /v1/pipes"
	where := addressOf(r.http) + "/tcp"
	switch {
	case !o.reached():
		c.fail("tcp", where+": "+e.explain(o.err), reachCure(portOf(r.http), "tcp", udpFailed))
	case isNotTLS(o.err):
		c.fail("tcp", where+" does not speak TLS, though the relay does", strangerCure)
	case o.err != nil:
		c.pass("tcp", where+" answers")
		checkRelayCertificate(c, r, where, nil, o.err)
	case o.status != http.StatusNoContent:
		c.fail("tcp", fmt.Sprintf("%s answered HTTP %d, not as a relay does", where, o.status), strangerCure)
	case o.certificate == nil:
		c.pass("tcp", where+" answers, without TLS")
		return true
	default:
		c.pass("tcp", where+" answers")
		checkRelayCertificate(c, r, where, o.certificate, nil)
		return true
	}
	return false
}
