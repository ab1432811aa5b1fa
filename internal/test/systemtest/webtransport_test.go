package systemtest

import (
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"

	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/relay"
	"github.com/culvert/culvert/sdk"
)

func withDefaultTransports(t *testing.T, test func(w *world)) {
	t.Helper()
	withLimits(t, relay.Limits{}, test)
}

func TestWebTransportSharesAPortAndAPipeWithQUIC(t *testing.T) {
	t.Parallel()
	withDefaultTransports(t, func(w *world) {
		page := w.player("alice", "", func(config *sdk.Config) {
			config.Transports = []transport.Transport{transport.WebTransport{Network: config.Network}}
		})
		alice, bob := w.meet(page, w.player("bob", "quic"), "voice")
		time.Sleep(time.Minute) // past the time allowed for asking for a session
		alice.host.Rebind()
		for _, delivery := range deliveries {
			for _, size := range []int{pipe.MaxPacketPayload, 100_000} {
				w.must(alice.Broadcast(make([]byte, size), delivery))
				w.must(bob.Broadcast(bob.expect(sdk.EventMessage, "alice").Data, delivery))
				if got := alice.expect(sdk.EventMessage, "bob"); len(got.Data) != size || got.Delivery != delivery {
					w.Fatalf("%d %v bytes came back as %d %v bytes", size, delivery, len(got.Data), got.Delivery)
				}
			}
		}
		if got := w.describe().Members[0].Link.Transport; got != "webtransport" {
			w.Fatalf("the relay has alice on %q", got)
		}
	})
}

func TestHTTP3ConnectionThatAsksForNoSessionIsClosed(t *testing.T) {
	t.Parallel()
	withDefaultTransports(t, func(w *world) {
		socket, err := w.player("stranger", "").host.ListenPacket(":0")
		w.must(err)
		defer socket.Close()
		dialler := &quic.Transport{Conn: socket}
		defer dialler.Close()
		config, err := trust.RelayClient(w.relay.Info().CertificateHashes, nil)
		w.must(err)
		config.NextProtos = []string{http3.NextProtoH3}
		relay := net.UDPAddrFromAddrPort(netip.MustParseAddrPort(relayIP + ":7772"))
		conn, err := dialler.Dial(w.Context(), relay, config, &quic.Config{KeepAlivePeriod: time.Second})
		w.must(err)
		select {
		case <-conn.Context().Done():
		case <-time.After(11 * time.Second):
			w.Fatal("it is still open")
		}
	})
}
