package transport

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"os/exec"
	"testing"
	"time"

	"github.com/quic-go/quic-go/http3"
	"github.com/quic-go/webtransport-go"

	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/internal/test/testneed"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func pinnedPair(t *testing.T) (server, client *tls.Config) {
	certificate, err := trust.NewRotating(nil)
	check(t, err)
	client, err = trust.RelayClient(certificate.Hashes(), nil)
	check(t, err)
	return &tls.Config{GetCertificate: certificate.GetCertificate}, client
}

func TestQUICOutlastsPacketsThatTheSystemRefuses(t *testing.T) {
	testneed.OwnNetwork(t, func() { outlastAnOutage(t) })
}

func outlastAnOutage(t *testing.T) {
	serverTLS, clientTLS := pinnedPair(t)
	listener, err := QUIC{}.Listen("127.0.0.1:0", serverTLS)
	check(t, err)
	defer listener.Close()
	client, err := QUIC{}.Dial(t.Context(), listener.Endpoints("127.0.0.1")[0].URL, clientTLS)
	check(t, err)
	defer client.Close()
	server, err := listener.Accept()
	check(t, err)
	defer time.AfterFunc(10*time.Second, func() { server.Close() }).Stop()

	check(t, exec.Command("ip", "address", "flush", "dev", "lo").Run())
	_, err = client.Write([]byte("x"))
	check(t, err)
	time.Sleep(200 * time.Millisecond)
	check(t, exec.Command("ip", "address", "add", "127.0.0.1/8", "dev", "lo").Run())
	_, err = client.Write([]byte("y"))
	check(t, err)
	_, err = io.ReadFull(server, make([]byte, 2))
	check(t, err)
}

func TestAWebTransportDialEndsWithItsContext(t *testing.T) {
	serverTLS, clientTLS := pinnedPair(t)
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	check(t, err)
	defer socket.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	server := &webtransport.Server{H3: &http3.Server{
		TLSConfig: http3.ConfigureTLSConfig(serverTLS),
		Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			cancel()
			select {
			case <-r.Context().Done():
			case <-time.After(5 * time.Second):
				t.Error("the dial is still waiting for its answer")
			}
		}),
	}}
	go func() { _ = server.Serve(socket) }()
	defer server.Close()
	if _, err := (WebTransport{}).Dial(ctx, "https://"+socket.LocalAddr().String()+webTransportPath, clientTLS); err == nil {
		t.Error("the dial succeeded")
	}
}
