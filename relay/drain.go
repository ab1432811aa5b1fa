package relay

import (
	"context"
	"sync"
	"time"

	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/engine/hub"
	"github.com/culvert/culvert/internal/util/wait"
)

// DefaultDrainTimeout is how long a draining relay's matches have to finish before they are moved.
const DefaultDrainTimeout = 5 * time.Minute

const (
	// drainCheck is how often a draining relay looks at whether it has emptied, or can reach its broker.
	drainCheck = 250 * time.Millisecond
	// Matches are moved one by one, so that their players do not all ask the broker at once.
	moveSpacing   = 2 * time.Millisecond
	maxMovingTime = 3 * time.Second
	// lastWordTime lets the last match hear that it has moved, before all connections are closed.
	lastWordTime = 500 * time.Millisecond
)

// drain is whether a relay is winding down. It is safe for concurrent use.
type drain struct {
	changed, afterRooms wait.Signal

	mu      sync.Mutex
	current heartbeat.State // Ready, Draining, or Drained once its time is up
	since   time.Time       // when it began to drain
	finalAt time.Time       // zero unless it ends in a stop, which cannot be undone
}

func (d *drain) set(draining, final bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if final && d.finalAt.IsZero() {
		d.finalAt = time.Now()
	}
	if !draining && d.finalAt.IsZero() {
		d.current = heartbeat.Ready
	} else if d.current == heartbeat.Ready {
		d.current, d.since = heartbeat.Draining, time.Now()
	}
	d.changed.Raise()
}

// check notes whether the drain's time is up.
func (d *drain) check(timeout time.Duration) (_ heartbeat.State, final bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.current == heartbeat.Draining && time.Since(d.since) >= timeout {
		d.current = heartbeat.Drained
	}
	return d.current, !d.finalAt.IsZero()
}

func (d *drain) state() heartbeat.State {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.current
}

func (d *drain) finalSince() time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.finalAt
}

// Shutdown starts a drain that ends with Run returning. The relay takes no new matches or rooms, and lets those
// that are running finish. It stops once it is empty, or has moved its matches at Config.DrainTimeout and waited
// for its rooms until RoomConfig.DrainTimeout.
func (r *Relay) Shutdown() { r.drain.set(true, true) }

// ShutdownAfterRooms is for a relay whose matches have nowhere to go. It takes no new rooms, and carries pipes as
// usual until those that it has are over.
func (r *Relay) ShutdownAfterRooms() { r.drain.afterRooms.Raise() }

// steer follows the drain until ctx ends or the relay should stop.
func (r *Relay) steer(ctx context.Context) {
	var recheck <-chan time.Time
	for reported := heartbeat.Ready; ; {
		select {
		case <-ctx.Done():
			return
		case <-r.drain.afterRooms:
			r.awaitRooms(ctx, time.Now())
			return
		case <-r.drain.changed:
		case <-recheck:
		}
		state, final := r.drain.check(r.drainTimeout)
		if final && (r.pipes == nil || r.Connections() == 0 && r.pipes.hub.MatchCount() == 0) {
			r.awaitRooms(ctx, r.drain.finalSince())
			return
		}
		if r.rooms != nil {
			r.rooms.registry.SetDraining(state != heartbeat.Ready)
		}
		// The broker must know first, or it would send the players straight back.
		if state != reported && r.pipes.heartbeat.Flush(ctx) == nil {
			reported = state
			r.log.Info("drain", "state", state, "stopping", final, "connections", r.Connections())
			// Only once, as a match with nowhere to go comes back. Its next ticket moves it when it can.
			if state == heartbeat.Drained {
				r.pipes.moveMatches(ctx)
			}
		}
		if state == heartbeat.Drained && final {
			r.pipes.awaitMoves(ctx)
			r.awaitRooms(ctx, r.drain.finalSince())
			_ = wait.Sleep(ctx, lastWordTime)
			return
		}
		if recheck = nil; state != heartbeat.Ready || state != reported {
			recheck = time.After(drainCheck)
		}
	}
}

// awaitRooms returns once no room is in use, or the rooms' time is up.
func (r *Relay) awaitRooms(ctx context.Context, since time.Time) {
	if r.rooms == nil {
		return
	}
	rooms, until := r.rooms.registry, since.Add(r.roomDrainTimeout)
	if rooms.SetDraining(true); rooms.InUse() > 0 && time.Now().Before(until) {
		r.log.Info("waiting for rooms", "rooms", rooms.InUse(), "until", until)
	}
	for rooms.InUse() > 0 && time.Now().Before(until) && wait.Sleep(ctx, drainCheck) == nil {
	}
	if left := rooms.InUse(); left > 0 {
		r.log.Warn("rooms are ended, as the relay stops", "rooms", left)
	}
}

// moveMatches sends every match away but those of rooms, which cannot go.
func (s *pipeServer) moveMatches(ctx context.Context) {
	matches := s.hub.Matches()
	for _, match := range matches {
		if match.App != grant.RoomApp {
			s.move(match.Match)
			_ = wait.Sleep(ctx, min(moveSpacing, maxMovingTime/time.Duration(len(matches))))
		}
	}
}

// awaitMoves returns once the matches that were sent away have gone, or have had time to.
func (s *pipeServer) awaitMoves(ctx context.Context) {
	for until := time.Now().Add(hub.MoveTime); s.hub.Moving() && time.Now().Before(until) && wait.Sleep(ctx, drainCheck) == nil; {
	}
	s.hub.Expire(time.Now())
}
