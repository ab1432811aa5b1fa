package processtest

import (
	"net/http"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/test/redistest"
)

func TestFleetOutlivesAFlushOfRedis(t *testing.T) {
	t.Parallel()
	f, redis := startFleetOnRedis(t)
	party, relay := f.startParty("m")

	redis.Flush()
	f.expectRebuilt(party, relay)
}

func TestFleetOutlivesARestartOfRedis(t *testing.T) {
	t.Parallel()
	f, redis := startFleetOnRedis(t)
	party, relay := f.startParty("m")

	redis.Stop()
	f.expectOutage()
	redis.Restart()
	f.expectRebuilt(party, relay)
}

func TestFleetOutlivesAFrozenRedis(t *testing.T) {
	t.Parallel()
	f, redis := startFleetOnRedis(t)
	party, relay := f.startParty("m")

	thaw := redis.Freeze()
	f.expectOutage()
	thaw()
	f.expectRebuilt(party, relay)
}

func TestFleetOutlivesASentinelFailover(t *testing.T) {
	t.Parallel()
	redis := redistest.StartSentinel(t, redistest.Options{Password: "a-redis-password"})
	f := startFleet(t, redis.URL())
	party, relay := f.startParty("m")

	redis.Failover()
	f.expectRebuilt(party, relay)
}

// expectOutage keeps asking for tickets for the length of an outage.
func (f *fleet) expectOutage() {
	f.t.Helper()
	var slowest time.Duration
	for start := time.Now(); time.Since(start) < outageLength; time.Sleep(100 * time.Millisecond) {
		asked := time.Now()
		answer := httpCall(f.t, f.front.URL, apiKey,
			"POST /v1/tokens", `{"match":"m","members":[{"player":"late","pipe":"voice"}]}`)
		slowest = max(slowest, time.Since(asked))
		if answer.expect(http.StatusServiceUnavailable).header.Get("Retry-After") == "" {
			f.t.Fatal("a 503 has no Retry-After")
		}
	}
	if slowest >= outageLength {
		f.t.Errorf("a request was held for %v", slowest)
	}
	f.t.Logf("slowest 503: %v", slowest.Round(time.Millisecond))
}

// expectRebuilt follows the store's return: the match has not moved, new ones are placed, and the grants from before
// can be renewed.
func (f *fleet) expectRebuilt(party *party, relay string) {
	f.t.Helper()
	back := time.Now()
	f.expectLateJoinOn(relay, "m", party)
	f.t.Logf("late joiner talks after: %v", elapsed(back))
	f.ticket("new", "alice")
	f.t.Logf("new match placed after: %v", elapsed(back))
	f.t.Logf("longest voice gap: %v", party.expectUndisturbed())

	f.relays[relay].Stop()
	party.awaitMove()
}
