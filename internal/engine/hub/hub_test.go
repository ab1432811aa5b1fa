package hub

import (
	"errors"
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/engine/drop"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/pipe"
)

func TestOrderOfService(t *testing.T) {
	r := newRig(t)
	alice, bob := r.connect("alice").join("voice"), r.connect("bob").join("voice")
	bob.read(unlimited)
	alice.send(&frame.Data{Channel: 1, Payload: []byte("reliable")})
	alice.send(&frame.Data{Channel: 1, Delivery: pipe.Sequenced, Payload: []byte("sequenced")})
	r.connect("carol").join("voice")

	frames := bob.read(unlimited)
	if len(frames) != 3 || frames[0].Type != frame.TypeMemberJoined ||
		must(frame.ParseData(frames[1].Body)).Delivery != pipe.Sequenced {
		t.Fatalf("got %q", frames)
	}
}

func TestOneSendersBacklogDoesNotHoldUpAnothers(t *testing.T) {
	r := newRig(t)
	alice, carol, bob := r.connect("alice").join("chat"), r.connect("carol").join("chat"), r.connect("bob").join("chat")
	bob.read(unlimited)
	for range 200 {
		alice.send(&frame.Data{Channel: 1, Payload: make([]byte, 1000)})
	}
	carol.send(&frame.Data{Channel: 1, Payload: []byte("hello")})
	if got := must(frame.ParseData(bob.read(outbox.Budget{Reliable: 3000})[1].Body)); string(got.Payload) != "hello" {
		t.Fatalf("the second frame has %d bytes", len(got.Payload))
	}
}

func TestUnreadUnreliableQueueDropsItsOldest(t *testing.T) {
	r := newRig(t)
	alice, bob := r.connect("alice").join("voice"), r.connect("bob").join("voice")
	bob.read(unlimited)
	for seq := range uint64(2000) {
		alice.send(&frame.Data{Channel: 1, Delivery: pipe.Unreliable, Seq: seq, Payload: make([]byte, 1000)})
	}
	frames, drops := bob.read(unlimited), bob.conn.Outbox().Drops.Counts()
	if last := must(frame.ParseData(frames[len(frames)-1].Body)); len(frames) > 512 || last.Seq != 1999 ||
		len(frames)+int(drops[drop.Backlog]) != 2000 {
		t.Fatalf("%d frames up to number %d, and drops %v", len(frames), last.Seq, drops.LogValue())
	}

	alice.send(&frame.Data{Channel: 1, Delivery: pipe.Unreliable})
	r.now = r.now.Add(outbox.MaxUnreliableWait + 1)
	if frames := bob.read(unlimited); len(frames) > 0 || bob.conn.Outbox().Drops.Counts()[drop.Stale] != 1 {
		t.Fatalf("a stale message was sent, or not counted: %v", frames)
	}
}

func TestSendingBeyondCreditIsAnError(t *testing.T) {
	r := newRig(t)
	alice := r.connect("alice").join("voice")
	r.connect("bob").join("voice")
	for range share / frame.PartOverhead {
		alice.send(&frame.Data{Channel: 1})
	}
	if err := alice.try(&frame.Data{Channel: 1}); !errors.Is(err, pipe.ErrProtocol) {
		t.Fatalf("got %v", err)
	}
}

func TestOversizedMessages(t *testing.T) {
	r := newRig(t)
	alice := r.connect("alice").join("voice")
	alice.send(&frame.Data{Channel: 1, Delivery: pipe.Unreliable, Payload: make([]byte, pipe.MaxPacketPayload+1)})
	alice.wantLast(frame.TypeRefused, pipe.ErrTooLarge)

	for range pipe.MaxReliableSize / frame.MaxPartSize {
		alice.send(&frame.Data{Channel: 1, More: true, Payload: make([]byte, frame.MaxPartSize)})
	}
	alice.send(&frame.Data{Channel: 1, Payload: []byte{1}})
	alice.wantLast(frame.TypeEnded, pipe.ErrTooLarge)
}

func TestReceiverKeepsItsPipeAtTheStatedRate(t *testing.T) {
	for rate, keeps := range map[int]bool{MinDrainRate + 200: true, MinDrainRate / 2: false} {
		r := newRig(t)
		alice, bob := r.connect("alice").join("voice"), r.connect("bob").join("voice")
		for range 15 {
			alice.send(&frame.Data{Channel: 1, Payload: make([]byte, frame.MaxPartSize)})
		}
		for range 40 {
			r.now = r.now.Add(time.Second)
			bob.read(outbox.Budget{Reliable: rate})
			_, _ = bob.conn.Tick(r.now) // with no pipe left it times out
		}
		if kept := r.hub.Matches()[0].Members == 2; kept != keeps {
			t.Errorf("at %d bytes a second, kept is %v", rate, kept)
		}
	}
}

func TestLimitsRefuseWithoutSpendingTheToken(t *testing.T) {
	r := newRig(t)
	alice := r.connect("alice")
	for n := range MaxPipes {
		alice.join(fmt.Sprint(n))
	}
	join := alice.nextJoin("one too many", frame.MinWindow)
	alice.send(join)
	alice.wantLast(frame.TypeEnded, pipe.ErrLimitReached)
	alice.send(frame.Leave{Channel: 2})
	join.Channel, join.Nonce = join.Channel+1, frame.Nonce{1}
	alice.send(join)
	if frames := alice.read(unlimited); frames[len(frames)-1].Type != frame.TypeJoined {
		t.Fatalf("got %q", frames)
	}

	for n := range MaxMembers - 1 {
		r.connect(fmt.Sprint(n)).join("0")
	}
	r.connect("one too many").join("0").wantLast(frame.TypeEnded, pipe.ErrLimitReached)
	r.connect("alice").join("0")
	alice.wantLast(frame.TypeEnded, pipe.ErrReplaced)
}

func TestRefusedJoinsAreLimited(t *testing.T) {
	rogue := newRig(t).connect("rogue")
	for channel := range uint64(refusalBurst) {
		rogue.send(frame.Join{Channel: channel + 1, Window: frame.MinWindow})
	}
	if err := rogue.try(frame.Join{Channel: 100, Window: frame.MinWindow}); !errors.Is(err, pipe.ErrLimitReached) {
		t.Fatalf("got %v", err)
	}
}

func TestRejoiningIsLimited(t *testing.T) {
	r := newRig(t)
	r.connect("bob").join("voice")
	for range joinBurst {
		r.connect("alice").join("voice").conn.Close(r.now, pipe.ErrLeft)
	}
	r.connect("alice").join("voice").wantLast(frame.TypeEnded, pipe.ErrLimitReached)
	r.now = r.now.Add(joinInterval)
	if r.connect("alice").join("voice"); r.hub.Matches()[0].Members != 2 {
		t.Fatal("the limit did not pass")
	}
}

func TestRejoiningDoesNotResetTheRate(t *testing.T) {
	r := newRig(t)
	r.bytesPerSecond = 5000
	r.connect("bob").join("voice")
	alice, sent := r.connect("alice"), 0
	for range 40 {
		r.now = r.now.Add(joinInterval)
		if alice.join("voice"); alice.conn.member(alice.channel) != nil {
			alice.send(&frame.Data{Channel: alice.channel, Payload: make([]byte, 4900)})
			sent += 4900
		}
	}
	if sent > 23*r.bytesPerSecond {
		t.Fatalf("%d bytes were sent in 20 s", sent)
	}
}

func TestUnreadControlFramesAreBounded(t *testing.T) {
	r := newRig(t)
	deaf, restless := r.connect("deaf").join("lobby"), r.connect(fmt.Sprintf("%0100d", 0))
	for range 24_000 {
		r.now = r.now.Add(joinInterval)
		restless.join("lobby").read(unlimited)
	}
	if err := deaf.conn.Outbox().Err(); !errors.Is(err, pipe.ErrSlowReceiver) || restless.conn.Outbox().Err() != nil {
		t.Fatalf("got %v", err)
	}
}

func TestSpentTokensAreKeptUntilTheyExpire(t *testing.T) {
	r := newRig(t)
	alice := r.connect("alice")
	join := alice.nextJoin("voice", frame.MinWindow)
	alice.send(join)
	r.now = r.now.Add(5 * time.Minute)
	join.Channel, join.Nonce = 2, frame.Nonce{1}
	alice.send(join)
	alice.wantLast(frame.TypeEnded, pipe.ErrTokenSpent)

	r.now = r.now.Add(3 * time.Minute)
	r.connect("bob").join("voice")
	if kept := len(r.hub.spent.nonces); kept != 1 {
		t.Fatalf("%d tokens are remembered", kept)
	}
}

func TestEvictionSparesALaterPlacement(t *testing.T) {
	r := newRig(t)
	alice := r.connect("alice").join("voice").join("chat")
	earlier := theMatch
	earlier.Generation--
	r.hub.Evict(r.now, earlier, pipe.ErrMoved.Errorf("go"))
	if got, want := r.hub.Changes(), []MatchState{{Match: theMatch, Members: 2}}; !reflect.DeepEqual(got, want) || len(r.hub.Changes()) > 0 {
		t.Fatalf("the changes are %v, want %v once", got, want)
	}
	r.hub.Evict(r.now, theMatch, pipe.ErrMoved.Errorf("go"))
	alice.wantLast(frame.TypeEnded, pipe.ErrMoved)
	if got, want := r.hub.Changes(), []MatchState{{Match: theMatch, Members: 0}}; !reflect.DeepEqual(got, want) || len(r.hub.Matches()) > 0 {
		t.Fatalf("the changes are %v, want %v", got, want)
	}
}

// FuzzConn checks that nothing one connection sends can crash the hub, or leave anything behind.
func FuzzConn(f *testing.F) {
	f.Add((&frame.Data{Channel: 1, More: true, Route: frame.Route{1}}).Append(frame.Block{Channel: 1, Player: "a"}.Append(nil)))
	f.Add(frame.Leave{Channel: 1}.Append(frame.Join{Channel: 2, Window: 1 << 20, Token: "rogue/voice/9"}.Append(nil)))
	f.Fuzz(func(t *testing.T, input []byte) {
		r := newRig(t)
		bob, rogue := r.connect("bob").join("voice"), r.connect("rogue").join("voice")
		for next, rest, err := frame.Next(input); err == nil; next, rest, err = frame.Next(rest) {
			if rogue.conn.Handle(r.now, next) != nil {
				break
			}
		}
		rogue.conn.Close(r.now, pipe.ErrProtocol)
		bob.read(unlimited)
		if got, want := r.hub.Matches(), []MatchState{{Match: theMatch, Members: 1}}; !reflect.DeepEqual(got, want) {
			t.Fatalf("the hub holds %v", got)
		}
	})
}
