package doctor

import (
	"context"
	"fmt"
	"net"
	"net/netip"

	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/internal/net/netaddr"
)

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
