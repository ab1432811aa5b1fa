package transport

import (
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/test/testneed"
)

func TestEveryTransportWorksWhereSocketOptionsAreRefused(t *testing.T) {
	testneed.Sandbox(t, func() {
		serverTLS, clientTLS := pinnedPair(t)
		udp, err := QUIC{WebTransport: true}.ListenWith("0.0.0.0:0", serverTLS, ListenOptions{AnswerProbes: true})
		check(t, err)
		defer udp.Close()
		tcp, err := WebSocket{}.Listen("0.0.0.0:0", serverTLS)
		check(t, err)
		defer tcp.Close()
		overUDP, overTCP := udp.Endpoints("127.0.0.1"), tcp.Endpoints("127.0.0.1")
		for _, route := range []struct {
			via      Transport
			listener Listener
			url      string
		}{{QUIC{}, udp, overUDP[0].URL}, {WebTransport{}, udp, overUDP[1].URL}, {WebSocket{}, tcp, overTCP[0].URL}} {
			accepted := make(chan Conn, 1)
			go func() {
				conn, _ := route.listener.Accept() // it fails only once the test has
				accepted <- conn
			}()
			client, err := route.via.Dial(t.Context(), route.url, clientTLS)
			check(t, err)
			defer client.Close()
			_, err = client.Write(make([]byte, 10_000))
			check(t, err)
			server := <-accepted
			defer time.AfterFunc(20*time.Second, func() { server.Close() }).Stop()
			_, err = io.ReadFull(server, make([]byte, 10_000))
			check(t, err)
		}
		socket, err := net.Dial("udp", strings.TrimPrefix(overUDP[0].URL, "quic://"))
		check(t, err)
		defer socket.Close()
		wantOnlyProbesAnswered(t, socket)
	})
}
