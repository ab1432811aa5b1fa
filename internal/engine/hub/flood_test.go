package hub

import (
	"errors"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/pipe"
)

func TestOnlyASenderFarOverItsRateIsClosedAndBarred(t *testing.T) {
	r := newRig(t)
	r.bytesPerSecond = 10_000
	alice := r.connect("alice").join("voice") // alone, so that the pipe goes when she does
	flood := func(interval time.Duration) (err error) {
		for n := 0; n < 10_000 && err == nil; n++ {
			r.now = r.now.Add(interval)
			err = alice.try(&frame.Data{Channel: 1, Delivery: pipe.Unreliable, Payload: make([]byte, 1000)})
		}
		return err
	}
	if err := flood(time.Millisecond); err != nil {
		t.Fatalf("at 1 MB a second: %v", err)
	}
	if err := flood(50 * time.Microsecond); !errors.Is(err, pipe.ErrRateLimited) {
		t.Fatalf("at 20 MB a second: %v", err)
	}
	alice.conn.Close(r.now, pipe.ErrRateLimited)
	r.connect(alice.player).join("voice").wantLast(frame.TypeEnded, pipe.ErrRateLimited)
	r.now = r.now.Add(wasteBan)
	if r.connect(alice.player).join("voice").conn.member(1) == nil {
		t.Error("it stayed barred")
	}
}

func TestAFloodForNoPipeClosesItsConnection(t *testing.T) {
	r := newRig(t)
	taken := func(w *wire) (messages int) {
		stray := &frame.Data{Channel: 9, Delivery: pipe.Unreliable, Payload: make([]byte, 1000)}
		for ; messages < 10_000 && w.try(stray) == nil; messages++ {
		}
		return messages
	}
	stranger, player := taken(r.connect("stranger")), taken(r.connect("alice").join("voice"))
	if stranger < 10 || stranger > 20 || player < 4000 || player > 5000 {
		t.Errorf("%d were taken from a stranger, and %d from a player", stranger, player)
	}
}
