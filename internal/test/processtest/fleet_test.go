package processtest

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/test/redistest"
)

// These tests log the times that docs/performance.md gives. They assert only bounds that a busy machine keeps.
const (
	slowRecovery = 20 * time.Second
	// outageLength is longer than the silence after which a relay counts as dead.
	outageLength = 4 * time.Second
)

func startFleetOnRedis(t *testing.T) (*fleet, *redistest.Server) {
	t.Helper()
	redis := redistest.Start(t, redistest.Options{})
	return startFleet(t, redis.URL()), redis
}

func TestFleetPlacesRacingRequestsOnOneRelay(t *testing.T) {
	t.Parallel()
	f, _ := startFleetOnRedis(t)
	f.ticket("warm-up", "alice") // so that the race is not spent waiting for new brokers to hear from their relays
	for round := range 5 {       // the two brokers pick the same relay by chance one time in three
		relays, start := make([]string, 100), make(chan struct{})
		var racers sync.WaitGroup
		for i := range relays {
			racers.Go(func() {
				<-start
				member := api.Member{Player: fmt.Sprint(i), Pipe: "voice"}
				ticket, err := f.game.Ticket(t.Context(), fmt.Sprint("race-", round), member)
				if relays[i] = ticket.Relay.ID; err != nil {
					t.Error(err)
				}
			})
		}
		close(start)
		racers.Wait()
		slices.Sort(relays)
		if relays = slices.Compact(relays); len(relays) != 1 {
			t.Errorf("one match was placed on %q", relays)
		}
	}
}

func TestFleetMovesTheMatchOfAKilledRelay(t *testing.T) {
	t.Parallel()
	f, _ := startFleetOnRedis(t)
	party, relay := f.startParty("m")

	f.relays[relay].Kill()
	party.awaitMove()
	t.Logf("failover: %v", party.expectGapUnder(slowRecovery))
	f.awaitState(relay, "dead")
}

func TestFleetOutlivesAKilledBroker(t *testing.T) {
	t.Parallel()
	f, _ := startFleetOnRedis(t)
	party, relay := f.startParty("m")

	f.brokers[0].Kill()
	time.Sleep(outageLength)
	f.expectLateJoinOn(relay, "m", party)
	t.Logf("longest voice gap: %v", party.expectUndisturbed())
}

func TestFleetDrainsOnSIGTERM(t *testing.T) {
	t.Parallel()
	f, _ := startFleetOnRedis(t)
	party, relay := f.startParty("m")

	signalled := time.Now()
	f.relays[relay].Signal(syscall.SIGTERM)
	party.awaitMove()
	if time.Since(signalled) < fleetDrainTimeout {
		t.Error("the match was moved before the drain's time was up")
	}
	f.relays[relay].ExpectSuccess()
	t.Logf("drain gap: %v", party.expectGapUnder(outageLength-time.Second)) // so it was not taken for a death
}

func TestFleetDrainsAndUndrainsByTheAdminRoute(t *testing.T) {
	t.Parallel()
	f, _ := startFleetOnRedis(t)
	party, relay := f.startParty("m")

	f.admin("POST /v1/relays/" + relay + "/drain").expect(http.StatusNoContent)
	party.awaitMove()
	t.Logf("drain gap: %v", party.expectGapUnder(outageLength-time.Second))
	f.awaitState(relay, "drained")
	for i := range 30 {
		if f.ticket(fmt.Sprint("drained-", i), "alice").Relay.ID == relay {
			t.Fatal("a drained relay was given a new match")
		}
	}

	f.admin("DELETE /v1/relays/" + relay + "/drain").expect(http.StatusNoContent)
	matches := 0
	eventually(t, func() error {
		if matches++; f.ticket(fmt.Sprint("undrained-", matches), "alice").Relay.ID != relay {
			return fmt.Errorf("%s got none of %d new matches", relay, matches)
		}
		return nil
	})
}

func TestFleetHealsAMatchSplitByACutOffRelay(t *testing.T) {
	t.Parallel()
	f, _ := startFleetOnRedis(t)
	party, old := f.startParty("m")

	f.relays[old].uplink.cut.Store(true)
	f.awaitState(old, "dead")
	late := f.ticket("m", "late")
	if late.Relay.ID == old {
		t.Fatal("a ticket names a relay that counts as dead")
	}
	party.expectUndisturbed()
	party.join(late)

	restored := time.Now()
	f.relays[old].uplink.cut.Store(false)
	party.awaitTalk()
	t.Logf("split healed: %v", elapsed(restored))
	if got := f.relayHolding("m", len(party.players)); got != late.Relay.ID {
		t.Errorf("the match ended up on %s, want its later placement, %s", got, late.Relay.ID)
	}
}

// expectLateJoinOn shows that the brokers still know where a match is.
func (f *fleet) expectLateJoinOn(relay, match string, party *party) {
	f.t.Helper()
	late := f.ticket(match, "late")
	if late.Relay.ID != relay {
		f.t.Fatalf("the match is on %s, and a late joiner was sent to %s", relay, late.Relay.ID)
	}
	party.join(late)
	party.awaitTalk()
}
