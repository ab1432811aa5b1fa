//go:build !race

package litenet

import "testing"

func TestForwardingMakesNoAllocations(t *testing.T) {
	const clients = 4
	server, _ := startHub(t, nil, "127.0.0.1:0")
	arrived := make(chan struct{}, clients)
	var sender *Client
	for range clients {
		sender = dialHub(t, nil, server, &funcSession{message: func(Mode, []byte) { arrived <- struct{}{} }})
	}
	for _, test := range []struct {
		mode Mode
		size int
	}{{Reliable, 128}, {Reliable, 5000}, {Unreliable, 128}, {Sequenced, 128}} {
		message := pattern(0, test.size)
		allocations := testing.AllocsPerRun(1000, func() {
			if err := sender.Send(test.mode, nil, message); err != nil {
				t.Fatal(err)
			}
			for range clients {
				<-arrived
			}
		})
		if allocations != 0 {
			t.Errorf("%+v: %v allocations for each message", test, allocations)
		}
	}
}
