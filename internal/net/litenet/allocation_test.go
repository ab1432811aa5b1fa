//go:build !race

package litenet

import "testing"

// broadcaster returns a function that has a message forwarded to four clients over loopback, and waits for it.
func broadcaster(t testing.TB) func(Mode, []byte) {
	const clients = 4
	server, _ := startHub(t, nil, "127.0.0.1:0")
	arrived := make(chan struct{}, clients)
	var sender *Client
	for range clients {
		sender = dialHub(t, nil, server, &funcSession{message: func(Mode, []byte) { arrived <- struct{}{} }})
	}
	return func(mode Mode, message []byte) {
		if err := sender.Send(mode, nil, message); err != nil {
			t.Fatal(err)
		}
		for range clients {
			<-arrived
		}
	}
}

func TestForwardingMakesNoAllocations(t *testing.T) {
	broadcast := broadcaster(t)
	for _, test := range []struct {
		mode Mode
		size int
	}{{Reliable, 128}, {Reliable, 5000}, {Unreliable, 128}, {Sequenced, 128}} {
		message := pattern(0, test.size)
		if allocations := testing.AllocsPerRun(1000, func() { broadcast(test.mode, message) }); allocations != 0 {
			t.Errorf("%+v: %v allocations for each message", test, allocations)
		}
	}
}

func BenchmarkReliableBroadcast(b *testing.B) {
	broadcast, message := broadcaster(b), pattern(0, 128)
	b.ReportAllocs()
	for b.Loop() {
		broadcast(Reliable, message)
	}
}
