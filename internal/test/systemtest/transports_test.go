package systemtest

import (
	"testing"

	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/pipe/transport"
)

// webTransport is not among transportNames, because a relay serves it from QUIC's listener.
const webTransport = "webtransport"

func clientTransport(host *simnet.Host, name string) transport.Transport {
	if name == webTransport {
		return transport.WebTransport{Network: host}
	}
	return transportOn(host, name)
}

func onWebTransport(t *testing.T, test func(w *world, via string)) {
	t.Helper()
	t.Run(webTransport, func(t *testing.T) { withDefaultTransports(t, func(w *world) { test(w, webTransport) }) })
}

// onEveryTransport adds WebTransport to onEachTransport.
func onEveryTransport(t *testing.T, test func(w *world, via string)) {
	t.Helper()
	onEachTransport(t, test)
	onWebTransport(t, test)
}

func onDatagramTransports(t *testing.T, test func(w *world, via string)) {
	t.Helper()
	onTransports(t, []string{"quic"}, test)
	onWebTransport(t, test)
}

// onEveryPair adds WebTransport to onEachPair, at both ends at once: neither leg knows the other's transport.
func onEveryPair(t *testing.T, test func(w *world, from, to string)) {
	t.Helper()
	onEachPair(t, test)
	onWebTransport(t, func(w *world, via string) { test(w, via, via) })
}
