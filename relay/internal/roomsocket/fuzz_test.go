package roomsocket

import (
	"testing"
	"time"

	"github.com/culvert/culvert/relay/blitz"
)

// FuzzMessagesAndPongs covers what this package reads itself: a message's channel, and the echo of a ping.
func FuzzMessagesAndPongs(f *testing.F) {
	began := time.Unix(1e9, 0)
	pinger := flight{began: began, written: 5000}
	f.Add(pinger.ping(began.Add(time.Second), 0), pinger.ping(began.Add(2*time.Second), 0))
	f.Add([]byte{byte(blitz.TypeData), 1, 0, 0, 0, 2, 'x'}, []byte{byte(blitz.TypeData), 9})
	f.Fuzz(func(t *testing.T, first, second []byte) {
		path, now := flight{began: began, written: 9000}, began.Add(time.Minute)
		for _, data := range [][]byte{first, second} {
			checkChannel(t, data)
			before := path
			sent := path.pong(now, data)
			if sent.IsZero() && path != before || !sent.IsZero() && (sent.Before(began) || sent.After(now)) ||
				path.acked < before.acked || path.acked > path.written || path.roundTrip < 0 ||
				path.window(now) < minWindow || path.window(now) > path.written {
				t.Errorf("the pong %x turns %+v into %+v", data, before, path)
			}
			now = now.Add(time.Millisecond)
		}
	})
}

// checkChannel holds the reader's shortcut to what the codec reads.
func checkChannel(t *testing.T, message []byte) {
	var fromHost blitz.HostData
	var fromClient blitz.ClientData
	_, _ = fromHost.Parse(message), fromClient.Parse(message) // a failure leaves the channel reliable
	for asHost, want := range map[bool]blitz.Channel{true: fromHost.Channel, false: fromClient.Channel} {
		if want > blitz.UnreliableSequenced {
			want = blitz.Reliable
		}
		if got := (&reader{conn: &conn{asHost: asHost}}).channelOf(message); got != want {
			t.Errorf("%x, as host %t: got channel %d, want %d", message, asHost, got, want)
		}
	}
}
