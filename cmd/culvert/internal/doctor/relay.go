package doctor

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/culvert/culvert/broker/api"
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
		c.warn("state", fmt.Sprintf("full, with %d connections", status.Connections), "raise its --capacity, or add a relay")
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
