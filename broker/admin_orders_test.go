package broker

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/heartbeat"
)

func TestDrainOfARelayThatFallsSilentIsUnconfirmed(t *testing.T) {
	withAdmin(t, func(h harness) {
		h.beat(report("r", "r", "eu"))
		h.wantStatus("10.0.0.2", adminToken, "POST /v1/relays/r/drain", http.StatusAccepted)
		if orders := h.beat(report("r", "r", "eu")).Orders; len(orders) != 1 || orders[0].Action != heartbeat.Drain {
			h.Errorf("the relay came back to the orders %+v", orders)
		}
	})
}

func TestUndrainSaysWhetherTheDrainEnded(t *testing.T) {
	for state, want := range map[heartbeat.State]int{heartbeat.Ready: http.StatusNoContent, heartbeat.Draining: http.StatusConflict} {
		withAdmin(t, func(h harness) {
			relay := report("r", "r", "eu")
			relay.State = heartbeat.Draining
			h.beat(relay)
			go func() {
				time.Sleep(heartbeat.Interval)
				relay.Obeyed, relay.State = h.beat(relay).Orders[0].Serial, state
				h.beat(relay)
			}()
			h.wantStatus("10.0.0.2", adminToken, "DELETE /v1/relays/r/drain", want)
		})
	}
}

func TestListsSayThatTheStoreIsStillFilling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := testConfig(t)
		config.AdminToken, config.SoleRelay = adminToken, false
		h := newHarness(t, config)
		for _, want := range []bool{true, false} {
			for _, path := range []string{"/v1/relays", "/v1/admin/matches", "/v1/admin/rooms", "/v1/admin/players/alice/matches"} {
				var list api.RelayList // all have this field
				if h.adminGet(path, &list); list.Incomplete != want {
					h.Errorf("%s has incomplete %v", path, list.Incomplete)
				}
			}
			time.Sleep(rebuildTime)
		}
	})
}

func TestRoomsMatchIsFoundByItsCodeInAnyCase(t *testing.T) {
	withAdmin(t, func(h harness) {
		h.beat(report("r", "r", "eu", occupied(":rooms", "ABCDEFGH")))
		body := h.wantStatus("10.0.0.2", adminToken, "GET /v1/admin/apps/:rooms/matches/abcdefgh", http.StatusOK).Body
		if !strings.Contains(body.String(), "ABCDEFGH") {
			h.Errorf("got %s", body)
		}
	})
}
