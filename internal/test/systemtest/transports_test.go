package systemtest

import (
	"slices"
	"testing"

	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/pipe/transport"
)

// webTransport is not among transportNames, because a relay serves it from QUIC's listener.
const webTransport = "webtransport"

// These two have sealed datagrams beside the transport, as the SDK's own choice does. A player on any other has none.
const sealed, sealedQUIC = "sealed", "sealed quic"

func clientTransport(host *simnet.Host, name string) transport.Transport {
	switch name {
	case sealed:
		name = "websocket"
	case sealedQUIC:
		name = "quic"
	}
	if name == webTransport {
		return transport.WebTransport{Network: host}
	}
	return transportOn(host, name)
}

func onWebTransport(t *testing.T, test func(w *world, via string)) {
	t.Helper()
	onTransports(t, []string{webTransport}, test)
}

var everyTransport = slices.Concat(transportNames, []string{sealed, webTransport})

func onEveryTransport(t *testing.T, test func(w *world, via string)) {
	t.Helper()
	onTransports(t, everyTransport, test)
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
