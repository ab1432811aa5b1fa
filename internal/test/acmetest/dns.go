package acmetest

import (
	"net"
	"sync"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

// WithoutRecords is the flag of [Start] for a DNS server on loopback that knows no name.
func WithoutRecords(t testing.TB) string {
	t.Helper()
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		for packet := make([]byte, 1500); ; {
			n, from, err := socket.ReadFrom(packet)
			if err != nil {
				return
			}
			var message dnsmessage.Message
			if message.Unpack(packet[:n]) == nil {
				message.Response, message.RecursionAvailable, message.RCode = true, true, dnsmessage.RCodeNameError
				answer, _ := message.Pack() // it has just been unpacked
				_, _ = socket.WriteTo(answer, from)
			}
		}
	})
	t.Cleanup(func() {
		_ = socket.Close()
		serving.Wait()
	})
	return "-dnsserver=" + socket.LocalAddr().String()
}
