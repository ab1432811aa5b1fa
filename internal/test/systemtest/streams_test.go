package systemtest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/engine/hub"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
)

// connect opens a stream and accepts it.
func (w *world) connect(from, to *member) (near, far *sdk.Stream) {
	w.Helper()
	stop := w.spawn(func(context.Context) {
		far = to.skipTo(sdk.EventStream).Stream
		w.must(far.Accept())
	})
	near, err := from.OpenStream(w.Context(), to.name, "a label")
	w.must(err)
	stop()
	return near, far
}

func (w *world) write(s *sdk.Stream, data []byte) {
	w.Helper()
	_, err := s.Write(data)
	w.must(err)
}

func (w *world) wantAll(s *sdk.Stream, want []byte) {
	w.Helper()
	if got, err := io.ReadAll(s); err != nil || !bytes.Equal(got, want) {
		w.Fatalf("read %d bytes and %v, want %d", len(got), err, len(want))
	}
}

func (w *world) wantBroken(s *sdk.Stream, want pipe.Reason) {
	w.Helper()
	_, err := io.Copy(io.Discard, s)
	w.wantErr(err, want)
	_, err = s.Write([]byte("more"))
	w.wantErr(err, want)
}

func TestStreamBothWaysWithAHalfClose(t *testing.T) {
	t.Parallel()
	whenRacing(onEachPair, onThreePairs)(t, func(w *world, from, to string) {
		near, far := w.connect(w.pair(from, to))
		if far.Player() != "alice" || far.Label() != "a label" || near.Player() != "bob" {
			w.Fatalf("the stream is from %q, labelled %q", far.Player(), far.Label())
		}
		data := randomBytes(3 << 20)
		w.spawn(func(context.Context) {
			w.write(near, data)
			w.must(near.CloseWrite())
		})
		w.wantAll(far, data)
		w.write(far, data[:1000])
		w.must(far.Close())
		w.wantAll(near, data[:1000])
		_, err := near.Write([]byte("more"))
		w.wantErr(err, pipe.ErrStreamClosed)
	})
}

func TestSlowReaderSlowsItsWriterAlone(t *testing.T) {
	t.Parallel()
	onTransports(t, oneWhenRacing(transportNames, "websocket"), func(w *world, via string) {
		alice, bob := w.pair(via, via)
		near, far := w.connect(alice, bob)
		data := randomBytes(8 << 20)
		w.must(near.SetWriteDeadline(time.Now().Add(time.Minute)))
		written, err := near.Write(data)
		if w.wantErr(err, os.ErrDeadlineExceeded); written < 1<<20 || written > 2<<20 {
			w.Fatalf("%d bytes were taken with nobody reading", written)
		}
		alice.says("messages pass")
		bob.hears("alice", "messages pass")
		other, its := w.connect(alice, bob)
		w.write(other, []byte("and other streams"))
		w.must(other.Close())
		w.wantAll(its, []byte("and other streams"))

		w.must(near.SetDeadline(time.Now().Add(time.Second)))
		_, err = near.Read(make([]byte, 1))
		w.wantErr(err, os.ErrDeadlineExceeded)
		w.must(near.SetDeadline(time.Time{}))
		w.spawn(func(context.Context) {
			w.write(near, data[written:])
			w.must(near.Close())
		})
		w.wantAll(far, data)
	})
}

func TestClosedStreamOutlivesItsWritersLeave(t *testing.T) {
	t.Parallel()
	onEachTransport(t, func(w *world, via string) {
		alice, bob := w.pair(via, via)
		near, far := w.connect(alice, bob)
		unfinished, cut := w.connect(alice, bob)
		bob.host.SetLink(nearby, slow(1_000_000))
		w.write(near, randomBytes(600_000))
		w.write(unfinished, []byte("no end"))
		w.must(errors.Join(near.Close(), alice.Leave(w.Context())))
		w.wantAll(far, randomBytes(600_000))
		w.wantBroken(cut, pipe.ErrNoSuchMember)
		w.wantBroken(unfinished, pipe.ErrLeft)
	})
}

func TestStreamRefusals(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, bob := w.pair("quic", "websocket")
		open := func(player string) error {
			ctx, cancel := context.WithTimeout(w.Context(), 5*time.Second)
			defer cancel()
			_, err := alice.OpenStream(ctx, player, "map")
			return err
		}
		w.wantCause(open("nobody"), pipe.ErrNoSuchMember)
		w.wantErr(open("bob"), context.DeadlineExceeded)
		time.Sleep(time.Second)
		w.wantErr(bob.expect(sdk.EventStream, "alice").Stream.Accept(), pipe.ErrRefused)

		w.spawn(func(context.Context) { bob.expect(sdk.EventStream, "alice").Stream.Refuse("not now") })
		w.wantText(w.wantCause(open("bob"), pipe.ErrRefused), "not now")

		w.player("old", "").joinRaw(w.ticket("old", "voice"), "websocket")
		w.player("deaf", "").joinWith(w.ticketFor(gameserver.Member{Player: "deaf", Pipe: "voice", Receive: new(false)}))
		w.wantCause(open("old"), pipe.ErrRefused)
		w.wantCause(open("deaf"), pipe.ErrRefused)

		var last *sdk.Stream
		for range hub.MaxStreamsToOne {
			last, _ = w.connect(alice, bob)
		}
		w.wantCause(open("bob"), pipe.ErrLimitReached)
		for range 200 { // a closed stream leaves nothing behind
			w.must(last.Close())
			time.Sleep(100 * time.Millisecond)
			last, _ = w.connect(alice, bob)
		}
	})
}

func TestWhatBreaksAStream(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		do        func(w *world, bob *member, near *sdk.Stream)
		near, far pipe.Reason
	}{
		"giving up": {func(_ *world, _ *member, near *sdk.Stream) { near.Refuse("no") }, pipe.ErrStreamClosed, pipe.ErrRefused},
		"a block":   {func(w *world, bob *member, _ *sdk.Stream) { w.must(bob.Block("alice")) }, pipe.ErrRefused, pipe.ErrRefused},
		"a mute": {func(w *world, _ *member, _ *sdk.Stream) {
			w.must(w.game.Mute(w.Context(), "match", "alice", "voice"))
		}, pipe.ErrNotPermitted, pipe.ErrNotPermitted},
		"a lost connection": {func(_ *world, bob *member, _ *sdk.Stream) { bob.host.CutTCP() },
			pipe.ErrNoSuchMember, pipe.ErrConnectionLost},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				alice, bob := w.pair("quic", "websocket")
				near, far := w.connect(alice, bob)
				w.write(near, randomBytes(200_000))
				test.do(w, bob, near)
				w.wantBroken(near, test.near)
				w.wantBroken(far, test.far)
			})
		})
	}
}

func TestStreamsKeepToTheTicketsRate(t *testing.T) {
	t.Parallel()
	const rate = 50_000
	inWorld(t, func(w *world) {
		bob := w.player("bob", "").joinWith(w.ticketFor(gameserver.Member{Player: "bob", Pipe: "voice", Send: new(false)}))
		alice := w.player("alice", "").joinWith(
			w.ticketFor(gameserver.Member{Player: "alice", Pipe: "voice", BytesPerSecond: rate}))
		near, far := w.connect(alice, bob)
		w.write(far, []byte("a member who may not send may still answer"))
		w.must(far.CloseWrite())
		w.wantAll(near, []byte("a member who may not send may still answer"))

		first, second := w.pour(near, far), w.pour(w.connect(alice, bob))
		time.Sleep(20 * time.Second)
		if got := first.Load() + second.Load(); got < 17*rate || got > 22*rate {
			w.Fatalf("%d bytes came in 20 s", got)
		}
	})
}

func TestStreamGivesWayWithinTheTicketsRate(t *testing.T) {
	t.Parallel()
	const count, size = 20, 60_000
	for _, delivery := range []pipe.Delivery{pipe.Reliable, pipe.Sequenced} {
		inWorld(t, func(w *world) {
			bob := w.player("bob", "").join("voice")
			alice := w.player("alice", "").joinWith(
				w.ticketFor(gameserver.Member{Player: "alice", Pipe: "voice", BytesPerSecond: 100_000}))
			poured := w.pour(w.connect(alice, bob))
			w.every(time.Second, func(n int) { w.must(alice.Broadcast(numbered(n, size), delivery)) })
			for n := range count {
				if got := bob.expect(sdk.EventMessage, "alice").Data; numberOf(got) != n || ageOf(got) > time.Second {
					w.Fatalf("got %v message %d after %v, want %d", delivery, numberOf(got), ageOf(got), n)
				}
			}
			if poured.Load() < 400_000 {
				w.Fatalf("the stream moved only %d bytes", poured.Load())
			}
		})
	}
}

func TestBothEndsCloseWithDataUnread(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, bob := w.pair("quic", "websocket")
		near, far := w.connect(alice, bob)
		for _, s := range []*sdk.Stream{near, far} {
			w.write(s, make([]byte, 1_650_000))
		}
		w.must(errors.Join(near.Close(), far.Close(), alice.Close()))
	})
}

func TestWithdrawnOffersEjectNobody(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, bob := w.pair("quic", "websocket")
		for range 400 {
			ctx, cancel := context.WithTimeout(w.Context(), 50*time.Millisecond)
			_, _ = alice.OpenStream(ctx, "bob", "spam") // nobody answers
			cancel()
		}
		offers := 0
		for _, ok := bob.Poll(); ok; _, ok = bob.Poll() {
			offers++
		}
		if offers != 256 {
			w.Fatalf("%d offers were kept", offers)
		}
		w.connect(alice, bob)
	})
}
