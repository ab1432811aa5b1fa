package systemtest

import (
	"testing"

	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/pipe/transport"
)

// webTransport is not among transportNames, because a relay serves it from QUIC's listener.
const webTransport = "webtransport"

// sealed is WebSocket with sealed datagrams beside it. A player on any other named transport has none, and one with
// the SDK's own choice has them beside QUIC.
const sealed = "sealed"

func clientTransport(host *simnet.Host, name string) transport.Transport {
	if name == sealed {
		name = "websocket"
	}
	if name == webTransport {
		return transport.WebTransport{Network: host}
	}
	return transportOn(host, name)
}

func onWebTransport(t *testing.T, test func(w *world, via string)) {
	t.Helper()
	t.Run(webTransport, func(t *testing.T) { withDefaultTransports(t, func(w *world) { test(w, webTransport) }) })
}

// onEveryTransport adds WebTransport and sealed datagrams to onEachTransport.
func onEveryTransport(t *testing.T, test func(w *world, via string)) {
	t.Helper()
	onEachTransport(t, test)
	onTransports(t, []string{sealed}, test)
	onWebTransport(t, test)
}

func onDatagramTransports(t *testing.T, test func(w *world, via string)) {
	t.Helper()
	onTransports(t, []string{"quic", sealed}, test)
	onWebTransport(t, test)
}

// onEveryPair adds WebTransport to onEachPair, at both ends at once: neither leg knows the other's transport.
func onEveryPair(t *testing.T, test func(w *world, from, to string)) {
	t.Helper()
	onEachPair(t, test)
	onTransports(t, []string{sealed}, func(w *world, via string) { test(w, via, via) })
	onWebTransport(t, func(w *world, via string) { test(w, via, via) })
}
