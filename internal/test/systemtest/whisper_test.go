package systemtest

import (
	"testing"
	"time"

	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
)

// takesUnbroken checks that a member gets so many messages, numbered without a gap from the first given.
func (m *member) takesUnbroken(first uint64, count int) {
	m.w.Helper()
	for n := range uint64(count) {
		if got := m.skipTo(sdk.EventMessage); got.Seq != first+n || got.Missed != 0 {
			m.w.Fatalf("%s got number %d with %d missed, want number %d", m.name, got.Seq, got.Missed, first+n)
		}
	}
}

func TestWhispersLeaveNoTrace(t *testing.T) {
	t.Parallel()
	for _, delivery := range []pipe.Delivery{pipe.Unreliable, pipe.Sequenced} {
		onBuiltInTransports(t, func(w *world, via string) {
			alice, bob := w.pair(via, via)
			carol := w.player("carol", via).join("voice")
			alice.expect(sdk.EventJoined, "carol")
			for _, size := range []int{10, 5000} {
				for _, to := range [][]string{nil, {"bob"}, {"bob"}, nil, {"carol", "bob"}, {"bob"}, nil} {
					w.must(alice.SendMessage(w.Context(), sdk.Message{Data: make([]byte, size), Delivery: delivery, To: to}))
					time.Sleep(50 * time.Millisecond)
				}
			}
			bob.takesUnbroken(1, 14)
			carol.takesUnbroken(1, 8)
		})
	}
}

func TestALostWhisperIsMissedByItsRecipientAlone(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, bob := w.pair("quic", "quic")
		carol := w.player("carol", "quic").join("voice")
		alice.expect(sdk.EventJoined, "carol")
		say := func(to ...string) {
			w.must(alice.SendMessage(w.Context(), sdk.Message{Delivery: pipe.Sequenced, To: to}))
			time.Sleep(50 * time.Millisecond)
		}
		say()
		alice.unplug()
		say("bob")
		alice.plugIn()
		say("bob")
		say()
		carol.takesUnbroken(1, 2)
		bob.takesUnbroken(1, 1)
		if got := bob.skipTo(sdk.EventMessage); got.Missed != 1 {
			w.Fatalf("bob missed %d", got.Missed)
		}
		bob.takesUnbroken(4, 1)
	})
}

func TestWhispersOnADirectPathLeaveNoTrace(t *testing.T) {
	t.Parallel()
	farRelay(t, func(w *world) {
		alice, bob := w.directPair()
		carol := w.player("carol", "").join("voice")
		alice.skipTo(sdk.EventJoined)
		say := func(to ...string) {
			w.must(alice.SendMessage(w.Context(), sdk.Message{Delivery: pipe.Sequenced, To: to}))
		}
		say()
		say("bob")
		say("bob")
		say()
		bob.takesUnbroken(1, 4)
		w.cut(alice, bob, true)
		_ = alice.movesTo(sdk.PathRelay, "bob")
		say()
		bob.takesUnbroken(5, 1)
		carol.takesUnbroken(1, 3)
	})
}
