package broker

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/heartbeat"
)

// withTwoBrokers runs a test with two brokers on one store, and a match on relay "a", whose run is "a1".
func withTwoBrokers(t *testing.T, test func(first, second harness, faulty *faultyStore, alice seat)) {
	withFaultyStore(t, func(first harness, faulty *faultyStore) {
		second := newHarness(first.T, testConfig(first.T))
		second.broker.fleet.store = faulty
		ctx, stop := context.WithCancel(first.Context())
		var running sync.WaitGroup
		defer running.Wait()
		defer stop()
		for _, h := range []harness{first, second} {
			running.Go(func() { _ = h.broker.Run(ctx) })
		}
		synctest.Wait()
		first.beat(report("a", "a1", "eu"))
		alice := first.join("m", "")
		first.beat(report("b", "b1", "eu"))
		test(first, second, faulty, alice)
	})
}

func (h harness) watch(ctx context.Context) (reply heartbeat.WatchReply, err error) {
	request := heartbeat.WatchRequest{RelayID: "a", Run: "a1"}
	err = h.client.Do(ctx, "POST", heartbeat.WatchPath, heartbeat.Credential(relaySecret), request, &reply)
	return reply, err
}

// breakWatch opens relay a's request and breaks it, and returns when the broker has finished with it.
func (h harness) breakWatch(after time.Duration) {
	ctx, cancel := context.WithTimeout(h.Context(), after)
	defer cancel()
	_, _ = h.watch(ctx)
}

func TestAnOrderReachesARequestHeldByAnotherBroker(t *testing.T) {
	withTwoBrokers(t, func(first, second harness, _ *faultyStore, _ seat) {
		var relay sync.WaitGroup
		defer relay.Wait()
		relay.Go(func() {
			reply, err := second.watch(second.Context())
			if err != nil || len(reply.Orders) != 1 {
				second.Errorf("got %v, %v", reply, err)
				return
			}
			confirmation := report("a", "a1", "eu")
			confirmation.Obeyed = reply.Orders[0].Serial
			second.beat(confirmation)
		})
		time.Sleep(time.Second + time.Millisecond)
		began := time.Now()
		err := first.client.Do(first.Context(), "DELETE", "/v1/matches/m/players/alice", "chess-key", nil, nil)
		if err != nil || time.Since(began) > 0 {
			first.Errorf("the kick took %v: %v", time.Since(began), err)
		}
	})
}

func TestABreakAtOneBrokerAnswersAReportAtAnother(t *testing.T) {
	withTwoBrokers(t, func(first, second harness, _ *faultyStore, alice seat) {
		const killedAt = 100 * time.Millisecond
		var relay sync.WaitGroup
		defer relay.Wait()
		began, before := time.Now(), first.beat(report("a", "a1", "eu"))
		relay.Go(func() { second.breakWatch(killedAt) })
		time.Sleep(killedAt + 300*time.Millisecond)
		moved := first.spend(first.client.Renew(first.Context(), alice.Renewal, "a1"))
		if took := time.Since(began) - killedAt; moved.relay.ID != "b" || took != checkTime {
			first.Errorf("after %v the ticket was for %s", took, moved.relay.ID)
		}
		if second.beat(report("a", "a1", "eu")).Registration == before.Registration {
			first.Error("the relay came back, and was not asked for its matches")
		}
		if reply := second.beat(report("a", "a1", "eu", alice.held(1))); reply.Orders[0].Action != heartbeat.Move {
			first.Errorf("the relay was not told of the move: %+v", reply)
		}
	})
}

func TestARelayIsNotBlamedForItsBrokerOrStore(t *testing.T) {
	for name, event := range map[string]func(harness, *faultyStore){
		"the broker stops": func(h harness, _ *faultyStore) {
			time.AfterFunc(time.Millisecond, h.broker.stop)
			if _, err := h.watch(h.broker.fleet.lifetime); !errors.Is(err, api.ErrUnavailable) {
				h.Errorf("the request ended with %v", err)
			}
		},
		"the store fails": func(h harness, faulty *faultyStore) {
			faulty.refusing = true
			h.breakWatch(time.Millisecond)
			faulty.refusing = false
		},
	} {
		t.Run(name, func(t *testing.T) {
			withTwoBrokers(t, func(first, second harness, faulty *faultyStore, _ seat) {
				event(second, faulty)
				time.Sleep(time.Second)
				if relay, err := faulty.Relay(first.Context(), "a"); err != nil || !fit(time.Now(), relay) {
					first.Errorf("got %+v, %v", relay, err)
				}
			})
		})
	}
}
