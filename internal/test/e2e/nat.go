package e2e

import (
	"fmt"
	"testing"

	"github.com/culvert/culvert/internal/test/testneed"
)

// Internet is a namespace that holds a server at [ServerAddress], and routes between homes. It reaches nothing else.
type Internet struct {
	Server Shell
	t      testing.TB
	homes  int
}

// NewInternet returns an internet with no homes.
func NewInternet(t testing.TB) *Internet {
	t.Helper()
	testneed.Root(t)
	testneed.Program(t, "ip")
	testneed.Program(t, "nft")
	n := &Internet{Server: Shell{Namespace: newRouter(t)}, t: t}
	ip(t, "-n", n.Server.Namespace, "address", "add", ServerAddress+"/32", "dev", "lo")
	return n
}

func newRouter(t testing.TB) string {
	t.Helper()
	name := newNamespace(t)
	ip(t, "-n", name, "link", "set", "lo", "up")
	ip(t, "netns", "exec", name, "sh", "-c", "echo 1 > /proc/sys/net/ipv4/ip_forward")
	return name
}

// Home returns a shell behind a router of its own, which masquerades with the given nftables flags.
func (n *Internet) Home(masqueradeFlags string) Shell {
	n.t.Helper()
	n.homes++
	router, machine := newRouter(n.t), newNamespace(n.t)
	n.wire(n.Server.Namespace, fmt.Sprint("home", n.homes), router, "wan", fmt.Sprint("198.18.", n.homes))
	n.wire(router, "lan", machine, "eth0", fmt.Sprint("10.0.", n.homes))
	// Without the drop, a knock that comes early gets a conntrack entry, and that takes the port from the reply.
	ip(n.t, "netns", "exec", router, "nft", `table ip home {
		chain out { type nat hook postrouting priority srcnat; oifname "wan" masquerade `+masqueradeFlags+`; }
		chain in { type filter hook input priority filter; iifname "wan" drop; }
	}`)
	return Shell{Namespace: machine}
}

// wire joins two namespaces in a /24, and makes the upper one the lower one's gateway.
func (n *Internet) wire(upper, upperDevice, lower, lowerDevice, prefix string) {
	n.t.Helper()
	ip(n.t, "-n", upper, "link", "add", "name", upperDevice, "type", "veth", "peer", "name", lowerDevice, "netns", lower)
	ip(n.t, "-n", upper, "address", "add", prefix+".1/24", "dev", upperDevice)
	ip(n.t, "-n", lower, "address", "add", prefix+".2/24", "dev", lowerDevice)
	ip(n.t, "-n", upper, "link", "set", upperDevice, "up")
	ip(n.t, "-n", lower, "link", "set", lowerDevice, "up")
	ip(n.t, "-n", lower, "route", "add", "default", "via", prefix+".1")
}

// CutHomes drops all that passes between homes. Each still reaches the server.
func (n *Internet) CutHomes() {
	n.t.Helper()
	ip(n.t, "netns", "exec", n.Server.Namespace, "nft",
		"table ip cut { chain between { type filter hook forward priority filter; policy drop; }; }")
}

// MendHomes undoes CutHomes.
func (n *Internet) MendHomes() {
	n.t.Helper()
	ip(n.t, "netns", "exec", n.Server.Namespace, "nft", "delete table ip cut")
}
