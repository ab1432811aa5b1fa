package doctor

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/internal/net/netaddr"
)

// checkRelay goes from the simplest check to the fullest, and skips those that an earlier failure has decided.
func (e *examination) checkRelay(ctx context.Context, r *target) []Finding {
	c := &chart{subject: "relay " + r.id}
	if r.status != nil && !checkState(c, r.status) {
		return c.findings
	}
	if r.address() == "" {
		c.skip("address", "no ticket named this relay, and its id is no host and port; tickets need CULVERT_API_KEY")
		e.checkRelayClock(c, r, clockReading{})
		return c.findings
	}
	addr, usable := e.checkAddress(ctx, c, r)
	if !usable {
		c.skip("ports", "the address is unusable")
		return c.findings
	}
	trusted, err := e.relayTrust(r)
	if err != nil {
		c.fail("certificate", fmt.Sprintf("%s: %v", r.where(), err), "run the same version on the relay and the broker")
		return c.findings
	}

	var udp udpOutcome
	var tcp tcpOutcome
	var probing sync.WaitGroup
	if r.udp != nil {
		probing.Go(func() { udp = e.probeUDP(ctx, r, addr, trusted.Clone()) })
	}
	if r.http != nil {
		trusted, _ := e.relayTrust(r.overTCP()) // it has the same pins, or none
		probing.Go(func() { tcp = e.probeTCP(ctx, r, trusted) })
	}
	probing.Wait()

	udpWorks := r.udp != nil && e.checkUDP(c, r, udp, r.http != nil && !tcp.reached())
	tcpWorks := r.http != nil && e.checkTCP(c, r.overTCP(), tcp, r.udp != nil && !udp.reached())
	if !tcpWorks {
		tcp.clock = clockReading{} // whatever answered is not the relay
	}
	e.checkRelayClock(c, r, tcp.clock)
	e.checkMessages(ctx, c, r, udpWorks || r.udp == nil, tcpWorks)
	return c.findings
}

// checkState only warns: the broker sends no player to such a relay, and lists one that was retired for a while.
func checkState(c *chart, status *api.RelayStatus) (running bool) {
	switch {
	case status.State == "dead" || status.State == "stopping":
		c.warn("state", fmt.Sprintf("%s, last heard at %s, and so not checked", status.State, status.HeardAt.Format(time.RFC3339)),
			"unless it was retired, start it, and check that it can reach the broker")
		return false
	case status.State != "ready":
		c.warn("state", status.State+", so it gets no new matches", "unless that is meant, undo the drain or see its log")
	case isFull(status):
		c.warn("state", fmt.Sprintf("full, with %d connections and %.0f%% of its processor in use", status.Connections, 100*status.Usage.Processor),
			"add a relay, or raise its --capacity if it has processor to spare")
	}
	return true
}

// reachCure blames the address when neither protocol gets through, as a firewall more often forgets just one.
func reachCure(port, protocol string, otherFailed bool) string {
	if otherFailed {
		return fmt.Sprintf("neither UDP nor TCP gets through: %s; if that is right, open and forward %s/%s",
			publicHostCure, port, protocol)
	}
	return fmt.Sprintf("open %[1]s/%[2]s in the firewall and the cloud's security group, forward it in any NAT or "+
		"container (-p %[1]s:%[1]s/%[2]s), and check that this machine's network lets it out", port, protocol)
}

const publicHostCure = "set the relay's --public-host to the name or address at which players reach it"

// checkAddress returns where to send UDP, and whether the address is worth dialling.
func (e *examination) checkAddress(ctx context.Context, c *chart, r *target) (_ netip.Addr, usable bool) {
	ctx, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	named := fmt.Sprintf("%s in region %s", r.address(), r.region)
	if r.guessed {
		named += " (read from its id)"
	}
	host, _, _ := net.SplitHostPort(r.address())
	addr, err := netaddr.Resolve(ctx, host)
	if err != nil {
		c.fail("address", named+" does not resolve: "+e.explain(err), publicHostCure+", or add the DNS record")
		return addr, false
	}
	return addr, judgeAddress(c, named, addr, trust.IsLoopback(e.brokerHost))
}

func judgeAddress(c *chart, named string, addr netip.Addr, brokerIsLocal bool) (usable bool) {
	switch {
	case addr.IsUnspecified() || addr.IsMulticast() || addr.IsLinkLocalUnicast():
		c.fail("address", named+" is no address that players can dial", publicHostCure)
		return false
	case addr.IsLoopback() && !brokerIsLocal:
		c.fail("address", named+" is loopback, which leads each player to its own machine", publicHostCure)
		return false
	case addr.IsLoopback():
		c.warn("address", named+" is loopback, so only this machine can connect",
			"for players elsewhere, leave out --bind and "+publicHostCure)
	case netaddr.ScopeOf(addr.String()) == netaddr.Private:
		c.warn("address", named+" is private, so only its own network can connect", "for players elsewhere, "+publicHostCure)
	default:
		c.pass("address", named)
	}
	return true
}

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
