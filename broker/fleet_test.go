package broker

import (
	"errors"
	"fmt"
	"reflect"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/heartbeat"
)

func inBubble(t *testing.T, test func(h harness)) {
	synctest.Test(t, func(t *testing.T) { test(newHarness(t, testConfig(t))) })
}

func TestRacingRequestsShareOnePlacement(t *testing.T) { inBubble(t, raceForOneMatch) }

func raceForOneMatch(h harness) {
	for i := range 5 {
		h.beat(report(fmt.Sprint("relay", i), fmt.Sprint("run", i), "eu"))
	}
	tickets, errs := make([]api.Ticket, 100), make([]error, 100)
	var racers sync.WaitGroup
	for i := range tickets {
		racers.Go(func() { tickets[i], errs[i] = h.tryTicket("chess", "m", "") })
	}
	racers.Wait()
	first, grants := h.spend(tickets[0], errs[0]), map[uint64]bool{}
	for i := range tickets {
		s := h.spend(tickets[i], errs[i])
		if s.Match != first.Match || s.relay.ID != first.relay.ID || grants[s.ID] || s.ID >= 1<<53 {
			h.Fatalf("got %+v after %+v", s, first)
		}
		grants[s.ID] = true
	}
	if other := h.spend(h.tryTicket("golf", "m", "")); other.Match.Instance == first.Match.Instance {
		h.Error("two apps share a match")
	}
}

func TestPlacement(t *testing.T) {
	inBubble(t, func(h harness) {
		busy, starting := report("busy", "1", "eu"), report("starting", "2", "eu")
		busy.Connections, starting.State = 500, heartbeat.Starting
		for _, r := range []heartbeat.Report{busy, starting, report("a", "3", "EU"), report("b", "4", "eu")} {
			h.beat(r)
		}
		h.beat(report("far", "5", "us"))
		used := map[string]bool{}
		for i := range 64 {
			used[h.join(fmt.Sprint(i), "Eu").relay.ID] = true
		}
		if len(used) != 2 || !used["a"] || !used["b"] {
			h.Errorf("a burst went to %v, want a and b", used)
		}
		if s := h.join("0", "us"); s.relay.Region != "eu" {
			h.Error("a later request moved the match")
		}
		if _, err := h.tryTicket("chess", "new", "mars"); !errors.Is(err, api.ErrUnknownRegion) {
			h.Errorf("unknown region: %v", err)
		}
		time.Sleep(4 * time.Second)
		h.beat(report("far", "5", "us"))
		_, err := h.tryTicket("chess", "new", "eu")
		if refusal, ok := errors.AsType[*api.Error](err); !ok || refusal.Code != api.ErrNoRelay || refusal.RetryAfter == 0 {
			h.Errorf("dead region: %v", err)
		}
		if s := h.join("0", ""); s.relay.ID != "far" {
			h.Errorf("the dead region's match is on %s", s.relay.ID)
		}
	})
}

func TestMatchMovesAfterThreeMissedHeartbeats(t *testing.T) {
	inBubble(t, func(h harness) {
		registration := h.beat(report("a", "a1", "eu")).Registration
		before := h.join("m", "")
		time.Sleep(3 * time.Second)
		h.beat(report("b", "b1", "eu"))
		if s := h.rejoin(before); s.Grant != before.Grant || s.relay.ID != "a" || s.TokenID == before.TokenID {
			h.Fatalf("while the relay may live, renewal gave %+v", s)
		}
		time.Sleep(time.Second)
		after := h.rejoin(before)
		if after.relay.ID != "b" || after.ID != before.ID || after.Match.Instance != before.Match.Instance ||
			after.Match.Generation <= before.Match.Generation {
			h.Fatalf("moved from %+v to %+v", before, after)
		}
		reply := h.beat(report("a", "a1", "eu", before.held(2)))
		move := []heartbeat.Order{{Action: heartbeat.Move, Match: before.held(0)}}
		if reply.Registration == registration || !reflect.DeepEqual(reply.Orders, move) {
			h.Errorf("the returning relay heard %+v", reply)
		}
	})
}

func TestMatchFollowsANewRunAtOnce(t *testing.T) {
	inBubble(t, func(h harness) {
		older, newer := report("a", "a1", "eu"), report("a", "a2", "eu")
		newer.Started, newer.Sequence = time.Now(), 1
		h.beat(older)
		before := h.join("m", "")
		h.beat(newer)
		if _, err := h.tryBeat(older); !errors.Is(err, heartbeat.ErrDuplicateRelay) {
			h.Errorf("the older run's report: %v", err)
		}
		if s := h.rejoin(before); s.relay.Run != "a2" {
			h.Errorf("renewed onto %s", s.relay.Run)
		}
		farewell := newer
		farewell.State, farewell.Sequence = heartbeat.Stopping, 2
		h.beat(farewell)
		h.beat(newer) // overtaken on the way
		if _, err := h.client.Renew(h.Context(), before.Renewal, ""); !errors.Is(err, api.ErrNoRelay) {
			h.Errorf("after the relay stopped: %v", err)
		}
	})
}

func TestMatchIsForgottenTenMinutesAfterItsLastUse(t *testing.T) {
	inBubble(t, func(h harness) {
		h.beat(report("a", "a1", "eu"))
		s := h.join("m", "")
		for range 30 {
			time.Sleep(time.Minute)
			h.beat(report("a", "a1", "eu", s.held(1)))
		}
		h.beat(report("a", "a1", "eu", s.held(0)))
		time.Sleep(forgetAfter - time.Second)
		h.beat(report("a", "a1", "eu"))
		h.rejoin(s)
		time.Sleep(api.DefaultTTL + forgetAfter)
		h.beat(report("a", "a1", "eu"))
		if h.join("m", "").Match.Instance == s.Match.Instance {
			h.Error("the name's reuse kept the instance")
		}
		if _, err := h.client.Renew(h.Context(), s.Renewal, ""); !errors.Is(err, api.ErrUnknownMatch) {
			h.Errorf("renewal into the new instance: %v", err)
		}
	})
}

func TestRenewalDoesNotExtendAGrant(t *testing.T) {
	inBubble(t, func(h harness) {
		h.beat(report("a", "a1", "eu"))
		s := h.join("m", "")
		time.Sleep(23 * time.Hour)
		h.beat(report("a", "a1", "eu", s.held(1)))
		s = h.rejoin(s)
		time.Sleep(time.Hour)
		if _, err := h.client.Renew(h.Context(), s.Renewal, ""); !errors.Is(err, api.ErrUnauthorized) {
			h.Errorf("after a day: %v", err)
		}
	})
}

func TestEmptyStoreIsRebuiltBeforeAnythingIsPlaced(t *testing.T) {
	inBubble(t, func(h harness) {
		h.beat(report("a", "a1", "eu"))
		before := h.join("m", "")
		time.Sleep(time.Minute)
		config := testConfig(h.T)
		config.SoleRelay = false
		h = newHarness(h.T, config)
		h.beat(report("b", "b1", "us"))

		var issued, renewed api.Ticket
		var issueErr, renewErr error
		var early sync.WaitGroup
		early.Go(func() { issued, issueErr = h.tryTicket("chess", "m", "eu") })
		early.Go(func() { renewed, renewErr = h.client.Renew(h.Context(), before.Renewal, "") })
		time.Sleep(2 * time.Second)
		h.beat(report("a", "a1", "eu", before.held(1)))
		early.Wait()
		if s := h.spend(issued, issueErr); s.Match != before.Match || s.ID <= before.ID {
			h.Errorf("issued %+v after %+v", s, before)
		}
		if s := h.spend(renewed, renewErr); s.Grant != before.Grant {
			h.Errorf("renewed %+v", s)
		}
	})
}
