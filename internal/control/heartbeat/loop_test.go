package heartbeat

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/brokerclient"
	"github.com/culvert/culvert/internal/control/token"
)

// ends is the relay on one side of a loop and the broker on the other.
type ends struct {
	mu           sync.Mutex
	changes      []Match
	ahead        time.Duration
	down         bool
	registration string
	skew, delay  time.Duration
	states       []State
	matches      int
}

func (e *ends) with(f func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	f()
}

func (e *ends) Describe() (Description, State)            { return Description{}, Ready }
func (e *ends) Directory() Directory                      { return nil }
func (e *ends) Activity() ActivityLog                     { return nil }
func (e *ends) Obey(Order)                                {}
func (e *ends) Members(string) []api.MatchMember          { return nil }
func (e *ends) Room(string) *RoomState                    { return nil }
func (e *ends) MatchesOf([]string) map[string][]Match     { return nil }
func (e *ends) Trust(_ token.KeySet, ahead time.Duration) { e.with(func() { e.ahead = ahead }) }

func (e *ends) Changes() (changes []Match) {
	e.with(func() { changes, e.changes = e.changes, nil })
	return changes
}

func (e *ends) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != Path {
		http.NotFound(w, r)
		return
	}
	time.Sleep(e.delay)
	e.with(func() {
		var report Report
		if json.NewDecoder(r.Body).Decode(&report) != nil || e.down || len(report.Matches) > MaxMatches {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		e.states, e.matches = append(e.states, report.State), e.matches+len(report.Matches)
		keys := token.KeySet{Keys: []token.Key{{}}}
		_ = json.NewEncoder(w).Encode(Reply{Time: time.Now().Add(e.skew), Keys: keys, Registration: e.registration})
	})
}

func (e *ends) run(t *testing.T) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- NewLoop(e, brokerclient.Local(e), "secret", slog.New(slog.DiscardHandler)).Run(ctx) }()
	return func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	}
}

func TestReportsCarryChangesUntilAskedForAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const held = 2*MaxMatches + 1
		e := &ends{down: true}
		for i := range held {
			e.changes = append(e.changes, Match{Instance: strconv.Itoa(i), Members: 1})
		}
		stop := e.run(t)
		step := func(name string, change func(), wait time.Duration, want int) {
			e.with(func() { e.matches = 0; change() })
			time.Sleep(wait)
			e.with(func() {
				if e.matches != want {
					t.Errorf("%s: %d matches reported, want %d", name, e.matches, want)
				}
			})
		}
		step("broker away", func() {}, time.Minute, 0)
		step("broker back", func() { e.down = false }, 600*time.Millisecond, held)
		step("steady", func() {}, 10*time.Second, 0)
		step("one emptied", func() { e.changes = []Match{{Instance: "0"}} }, 2*time.Second, 1)
		step("store lost", func() { e.registration = "new" }, 1100*time.Millisecond, held)
		step("reminders", func() {}, remindAfter+5*time.Second, held-1)
		stop()
		if first, second, last := e.states[0], e.states[1], e.states[len(e.states)-1]; first != Starting ||
			second != Ready || last != Stopping {
			t.Errorf("states ran %s, %s ... %s", first, second, last)
		}
	})
}

func TestOnlyCertainSkewCounts(t *testing.T) {
	const delay = 800 * time.Millisecond
	for skew, want := range map[time.Duration]time.Duration{0: 0, time.Hour: time.Hour, -time.Hour: -time.Hour + delay} {
		synctest.Test(t, func(t *testing.T) {
			e := &ends{skew: skew, delay: delay}
			stop := e.run(t)
			time.Sleep(3 * time.Second)
			stop()
			if e.ahead != want {
				t.Errorf("skew %v was taken as %v, want %v", skew, e.ahead, want)
			}
		})
	}
}

func (*ends) ExpectApps(int) {}
