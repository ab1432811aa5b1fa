package hub

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/pipe"
)

// rig steps a hub by hand. Its tokens read "player/pipe/id".
type rig struct {
	testing.TB
	hub    *Hub
	now    time.Time
	tokens int
	match  grant.Match
	// bytesPerSecond is the rate in its tokens.
	bytesPerSecond int
	renewed        bool
	capabilities   uint64               // of its clients
	roles          map[string]pipe.Role // by player
}

var (
	theMatch  = grant.Match{App: "app", Name: "match", Instance: "1", Generation: 2}
	unlimited = outbox.Budget{Unreliable: 1 << 30, Reliable: 1 << 30, Bulk: 1 << 30}
)

func newRig(t testing.TB) *rig {
	r := &rig{TB: t, match: theMatch, capabilities: frame.Capabilities &^ frame.CanResume, now: time.Unix(1e9, 0)}
	r.hub = New(Config{Verify: func(now time.Time, token string) (grant.Pass, error) {
		parts := strings.Split(token, "/")
		if len(parts) != 3 {
			return grant.Pass{}, pipe.ErrTokenInvalid.Errorf("no")
		}
		id, _ := strconv.ParseUint(parts[2], 10, 64) // a token that has no number gets the oldest grant
		return grant.Pass{TokenID: token, Renewed: r.renewed, ValidUntil: now.Add(5 * time.Minute), Grant: grant.Grant{
			ID: id, Match: r.match, Player: parts[0], Pipe: parts[1], BytesPerSecond: r.bytesPerSecond,
			Permissions: pipe.Permissions{Send: true, Receive: true}, Role: r.roles[parts[0]],
		}}, nil
	}})
	return r
}

// wire is one connection to the rig's hub.
type wire struct {
	*rig
	conn    *Conn
	player  string
	channel uint64
	batch   outbox.Batch
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (r *rig) connect(player string) *wire {
	w := &wire{rig: r, conn: r.hub.Accept(r.now), player: player}
	w.send(frame.Hello{MinVersion: 1, MaxVersion: 1, Capabilities: r.capabilities})
	return w
}

func split(f frame.Appender) frame.Frame {
	next, _, err := frame.Next(f.Append(nil))
	return must(next, err)
}

func (w *wire) try(f frame.Appender) error { return w.conn.Handle(w.now, split(f)) }

func (w *wire) send(f frame.Appender) {
	w.Helper()
	if err := w.try(f); err != nil {
		w.Fatalf("%s's %T: %v", w.player, f, err)
	}
}

func (w *wire) nextJoin(name string, window int) frame.Join {
	w.channel++
	w.tokens++
	return frame.Join{Channel: w.channel, Window: uint64(window), Token: fmt.Sprintf("%s/%s/%d", w.player, name, w.tokens)}
}

func (w *wire) join(name string) *wire {
	w.Helper()
	w.send(w.nextJoin(name, 1<<28))
	return w
}

func (w *wire) read(budget outbox.Budget) (frames []frame.Frame) {
	w.conn.Outbox().Take(w.now, budget, &w.batch)
	for f, rest, err := frame.Next(w.batch.Stream); err == nil; f, rest, err = frame.Next(rest) {
		frames = append(frames, f)
	}
	return frames
}

// wantLast checks the reason in the last frame waiting, which must be of the given type.
func (w *wire) wantLast(t frame.Type, want pipe.Reason) {
	w.Helper()
	frames := w.read(unlimited)
	if len(frames) == 0 || frames[len(frames)-1].Type != t {
		w.Fatalf("%s's frames do not end with type %#02x: %v", w.player, t, frames)
	}
	// Refused and StreamClose have Ended's layout.
	if got := must(frame.ParseEnded(frames[len(frames)-1].Body)).Cause; got.Reason != want {
		w.Fatalf("%s got %v, want %v", w.player, got, want)
	}
}
