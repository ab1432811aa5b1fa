package sdk

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/culvert/culvert/internal/control/peerconn"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/util/backoff"
	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/pipe"
)

const (
	answerTimeout = 5 * time.Second
	// The pause between tries starts again after a path that lasted this long.
	lastingPath = 30 * time.Second
)

var pathBackoff = backoff.Exponential{First: time.Second, Max: time.Minute}

// directPath is the goroutine that keeps trying for a direct connection to one other player, for every pipe that the
// two share. The leader makes offers and the follower answers them.
type directPath struct {
	*directPaths
	peer    uint64
	leads   bool
	stop    context.CancelFunc
	notes   chan frame.Note    // the latest offer or answer
	members map[*channel]*peer // guarded by the lock of directPaths

	link      atomic.Pointer[directLink] // nil between connections
	lastCause atomic.Pointer[pipe.Error]
}

// receive is called by the relay connection's reader alone.
func (p *directPath) receive(note frame.Note) {
	if p.leads && note.Kind != frame.NoteAnswer || !p.leads && note.Kind != frame.NoteOffer {
		return
	}
	select {
	case <-p.notes:
	default:
	}
	p.notes <- note
}

func (p *directPath) failure() error {
	if cause := p.lastCause.Load(); cause != nil {
		return cause
	}
	return nil
}

func (p *directPath) run(ctx context.Context) {
	for retry := 0; ctx.Err() == nil; retry++ {
		began := time.Now()
		p.lastCause.Store(asCause(p.try(ctx)))
		if time.Since(began) > lastingPath {
			retry = 0
		}
		if p.leads {
			_ = wait.Sleep(ctx, pathBackoff.Jittered(retry)) // the loop sees the context end
		}
	}
}

func asCause(err error) *pipe.Error {
	if cause, ok := errors.AsType[*pipe.Error](err); ok {
		return cause
	}
	return pipe.ErrUnreachable.Errorf("no direct connection: %v", err)
}

// try makes one connection and serves it. It returns why there is none any more.
func (p *directPath) try(ctx context.Context) (err error) {
	var other frame.Note
	if !p.leads {
		select {
		case other = <-p.notes:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if p.conn.silence() >= relaySilenceLimit {
		return errRelaySilent
	}
	if err := p.tries.Wait(ctx); err != nil {
		return err
	}
	socket, err := peerconn.Open(ctx, p.network, p.relayAddress(ctx))
	if err != nil {
		return err
	}
	defer socket.Close()
	if p.leads {
		if other, err = p.offer(ctx, socket.Note); err != nil {
			return err
		}
	} else {
		socket.Note.Kind, socket.Note.Attempt = frame.NoteAnswer, other.Attempt
		p.signal(socket.Note)
	}
	conn, err := socket.Connect(ctx, other, p.leads)
	if err != nil {
		return err
	}
	return newDirectLink(p, conn).serve(ctx)
}

// offer returns the follower's answer.
func (p *directPath) offer(ctx context.Context, own frame.Note) (frame.Note, error) {
	own.Kind, own.Attempt = frame.NoteOffer, uint64(rand.Uint32())
	p.signal(own)
	timeout := time.NewTimer(answerTimeout)
	defer timeout.Stop()
	for {
		select {
		case answer := <-p.notes:
			if answer.Attempt == own.Attempt {
				return answer, nil
			}
		case <-timeout.C:
			return frame.Note{}, pipe.ErrTimeout.Errorf("the other player did not answer the offer of a direct path")
		case <-ctx.Done():
			return frame.Note{}, ctx.Err()
		}
	}
}

// signal sends a note through any pipe that the two share.
func (p *directPath) signal(note frame.Note) {
	sent := false
	p.eachMember(func(ch *channel, m *peer) {
		if !sent && !ch.pipe.blocked[m.Player] {
			ch.signal(m, note)
			sent = true
		}
	})
}

// announce has each pipe follow a change in the path's connection.
func (p *directPath) announce(now time.Time, cause *pipe.Error) {
	p.eachMember(func(ch *channel, m *peer) { ch.followPath(now, m, cause) })
}

// eachMember calls visit with that member's pipe locked.
func (p *directPath) eachMember(visit func(*channel, *peer)) {
	for ch, m := range p.membersOf(p) {
		ch.pipe.mu.Lock()
		if m.pair != nil && m.pair.path == p {
			visit(ch, m)
		}
		ch.pipe.mu.Unlock()
	}
}
