package transport

import (
	"bytes"
	"crypto/tls"
	"net"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/quic-go/quic-go"

	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/internal/net/probe"
	"github.com/culvert/culvert/internal/test/testneed"
)

// Without this, quic-go would quietly fall back to one packet a system call.
var _ quic.OOBCapablePacketConn = (*probedUDPConn)(nil)

func TestWildcardAnswersProbesFromTheAddressDialled(t *testing.T) {
	testneed.OwnNetwork(t, func() {
		// Each is dialled from the first address of its family, which is the source that routing would choose.
		sources := map[string]string{"127.0.0.2": "127.0.0.1"}
		if exec.Command("ip", "address", "add", "2001:db8::2/128", "dev", "lo", "nodad").Run() == nil {
			sources["2001:db8::2"] = "::1"
		}
		own, err := trust.NewRotating(time.Now)
		if err != nil {
			t.Fatal(err)
		}
		listener, err := QUIC{}.ListenWith(":0", &tls.Config{GetCertificate: own.GetCertificate}, ListenOptions{AnswerProbes: true})
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		pinned, _ := trust.RelayClient(own.Hashes(), nil)
		for host, source := range sources {
			endpoint := listener.Endpoints(host)[0].URL
			dialer := net.Dialer{LocalAddr: &net.UDPAddr{IP: net.ParseIP(source)}}
			socket, err := dialer.Dial("udp", strings.TrimPrefix(endpoint, "quic://"))
			if err != nil {
				t.Fatal(err)
			}
			defer socket.Close()
			wantOnlyProbesAnswered(t, socket)
			conn, err := QUIC{}.Dial(t.Context(), endpoint, pinned)
			if err != nil {
				t.Fatalf("QUIC on the same port: %v", err)
			}
			_ = conn.Close()
		}
	})
}

func wantOnlyProbesAnswered(t *testing.T, socket net.Conn) {
	t.Helper()
	tag := probe.Tag{3}
	for _, packet := range [][]byte{probe.Tag{1}.Reply(), probe.Tag{2}.Request()[:probe.Size-1], tag.Request()} {
		if _, err := socket.Write(packet); err != nil {
			t.Fatal(err)
		}
	}
	_ = socket.SetReadDeadline(time.Now().Add(20 * time.Second))
	reply := make([]byte, 1500)
	if n, err := socket.Read(reply); err != nil || !bytes.Equal(reply[:n], tag.Reply()) {
		t.Fatalf("from %s: got %q, %v", socket.RemoteAddr(), reply[:n], err)
	}
}
