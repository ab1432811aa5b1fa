package transport_test

import (
	"crypto/tls"
	"net"
	"net/netip"
	"net/url"
	"testing"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"

	"github.com/culvert/culvert/internal/trust"
	"github.com/culvert/culvert/pipe/transport"
)

func TestWebTransportAnnouncesTheLimitsThatSafariRequires(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	certificate, err := trust.NewRotating(nil)
	must(err)
	listener, err := transport.WebTransport{}.Listen("127.0.0.1:0", &tls.Config{GetCertificate: certificate.GetCertificate})
	must(err)
	defer listener.Close()
	endpoint, err := url.Parse(listener.Endpoints("127.0.0.1")[1].URL)
	must(err)
	pinned, err := trust.RelayClient(certificate.Hashes(), nil)
	must(err)
	pinned.NextProtos = []string{http3.NextProtoH3}
	socket, err := transport.System.ListenPacket("127.0.0.1:0")
	must(err)
	defer socket.Close()
	conn, err := quic.Dial(t.Context(), socket, net.UDPAddrFromAddrPort(netip.MustParseAddrPort(endpoint.Host)), pinned,
		&quic.Config{EnableDatagrams: true})
	must(err)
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
