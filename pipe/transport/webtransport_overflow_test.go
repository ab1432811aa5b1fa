package transport_test

import (
	"testing"
	"time"

	"github.com/culvert/culvert/pipe/transport"
)

func TestWebTransportReportsEachDatagramThatItsQueueDiscards(t *testing.T) {
	const sent, held = 50, 32
	listener, pinned := listenForWebTransport(t)
	client, err := transport.WebTransport{}.Dial(t.Context(), listener.Endpoints("127.0.0.1")[1].URL, pinned)
	succeed(t, err)
	defer client.Close()
	server, err := listener.Accept()
	succeed(t, err)
	defer time.AfterFunc(20*time.Second, func() { server.Close() }).Stop()

	for _, ends := range [][2]transport.Conn{{client, server}, {server, client}} {
		from, to := ends[0].(transport.DatagramConn), ends[1].(transport.DatagramConn)
		drops := make(chan struct{}, sent)
		to.(transport.DropReporter).OnDatagramDrop(func() { drops <- struct{}{} })
		for n := range sent {
			succeed(t, from.SendDatagram([]byte{byte(n)}))
		}
		for n := range sent - held {
			select {
			case <-drops:
			case <-time.After(10 * time.Second):
				t.Fatalf("%d drops were reported, want %d", n, sent-held)
			}
		}
		for n := range held {
			if got, err := to.ReceiveDatagram(); err != nil || got[0] != byte(n) {
				t.Fatalf("got %v, %v in place of datagram %d", got, err, n)
			}
		}
		succeed(t, from.SendDatagram(nil)) // now there is room
		for got := []byte{0}; len(got) > 0; {
			got, err = to.ReceiveDatagram()
			succeed(t, err)
		}
		if len(drops) > 0 {
			t.Fatalf("%d more drops were reported", len(drops))
		}
	}
}
