package transport_test

import (
	"crypto/tls"
	"net"
	"net/netip"
	"net/url"
	"testing"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"

	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/pipe/transport"
)

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func listenForWebTransport(t *testing.T) (transport.Listener, *tls.Config) {
	certificate, err := trust.NewRotating(nil)
	succeed(t, err)
	listener, err := transport.WebTransport{}.Listen("127.0.0.1:0", &tls.Config{GetCertificate: certificate.GetCertificate})
	succeed(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	pinned, err := trust.RelayClient(certificate.Hashes(), nil)
	succeed(t, err)
	return listener, pinned
}

func TestWebTransportAnnouncesTheLimitsThatSafariRequires(t *testing.T) {
	listener, pinned := listenForWebTransport(t)
	endpoint, err := url.Parse(listener.Endpoints("127.0.0.1")[1].URL)
	succeed(t, err)
	pinned.NextProtos = []string{http3.NextProtoH3}
	socket, err := transport.System.ListenPacket("127.0.0.1:0")
	succeed(t, err)
	defer socket.Close()
	conn, err := quic.Dial(t.Context(), socket, net.UDPAddrFromAddrPort(netip.MustParseAddrPort(endpoint.Host)), pinned,
		&quic.Config{EnableDatagrams: true})
	succeed(t, err)
	defer func() { _ = conn.CloseWithError(0, "") }()

	client := (&http3.Transport{EnableDatagrams: true}).NewClientConn(conn)
	select {
	case <-client.ReceivedSettings():
	case <-conn.Context().Done():
		t.Fatal("the server sent no settings")
	}
	for name, id := range map[string]uint64{
		"WT_MAX_SESSIONS": 0x14e9cd29, "WT_INITIAL_MAX_DATA": 0x2b61,
		"WT_INITIAL_MAX_STREAMS_UNI": 0x2b64, "WT_INITIAL_MAX_STREAMS_BIDI": 0x2b65,
	} {
		if client.Settings().Other[id] == 0 {
			t.Errorf("%s is missing", name)
		}
	}
}
