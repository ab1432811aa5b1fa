package broker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/control/heartbeat"
)

// withLimits runs a test on the fake clock, against a broker that has one relay.
func withLimits(t *testing.T, limits Limits, test func(harness)) {
	synctest.Test(t, func(t *testing.T) {
		config := testConfig(t)
		config.Limits, config.AdminToken = limits, adminToken
		h := newHarness(t, config)
		h.beat(report("a", "a1", "eu"))
		test(h)
	})
}

// flood expects that many calls to be served, and the next to be refused by a flag's limit. It returns the wait.
func (h harness) flood(served int, flag string, call func(n int) error) time.Duration {
	h.Helper()
	for n := range served {
		if err := call(n); err != nil {
			h.Fatalf("call %d of %d: %v", n+1, served, err)
		}
	}
	err := call(served)
	refusal, ok := errors.AsType[*api.Error](err)
	if !ok || refusal.Status != http.StatusTooManyRequests || refusal.RetryAfter < time.Second ||
		!strings.Contains(refusal.Message, "--"+flag) {
		h.Fatalf("after %d calls got %v, want a 429 that names --%s", served, err, flag)
	}
	scrape := httptest.NewRecorder()
	h.broker.Monitor().ServeHTTP(scrape, httptest.NewRequest("GET", "/metrics", nil))
	want := fmt.Sprintf("culvert_broker_limit_refusals_total{limit=%q} 1\n", strings.ReplaceAll(flag, "-", "_"))
	if !strings.Contains(scrape.Body.String(), want) {
		h.Errorf("the metrics lack %s", want)
	}
	return refusal.RetryAfter
}

func (h harness) wantServed(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h harness) askTickets(app, match string, members, ttlSeconds int) error {
	request := api.TokenRequest{Match: match, TTLSeconds: ttlSeconds}
	for n := range members {
		request.Members = append(request.Members, api.Member{Player: fmt.Sprint(n), Pipe: "v"})
	}
	return h.client.Do(h.Context(), "POST", "/v1/tokens", app+"-key", request, nil)
}

// askDelete hangs up on a call that was let in and waits for the relay, so that no allowance refills meanwhile.
func (h harness) askDelete(path, key string) error {
	ctx, cancel := context.WithTimeout(h.Context(), time.Nanosecond)
	defer cancel()
	if err := h.client.Do(ctx, "DELETE", path, key, nil, nil); ctx.Err() == nil {
		return err
	}
	return nil
}

func (h harness) askKick(app, match string, player int) error {
	return h.askDelete(fmt.Sprint("/v1/matches/", match, "/players/", player), app+"-key")
}

func (h harness) idle(d time.Duration) {
	time.Sleep(d)
	h.beat(report("a", "a1", "eu"))
}

func TestAnAppThatFloodsTicketsIsRefusedAlone(t *testing.T) {
	withLimits(t, Limits{MaxAppRequestsPerSecond: 10}, func(h harness) {
		player := h.join("m", "")
		ask := func(int) error { return h.askTickets("chess", "m", 1000, 0) }
		wait := h.flood(2, flagAppRequests, ask)
		h.wantServed(h.askTickets("golf", "m", 1000, 0))
		h.rejoin(player)
		h.idle(wait)
		h.wantServed(ask(0))
	})
}

func TestLargeBodiesCountEvenIfInvalid(t *testing.T) {
	withLimits(t, Limits{MaxAppRequestsPerSecond: 10}, func(h harness) {
		h.flood(2, flagAppRequests, func(int) error {
			err := h.client.Do(h.Context(), "POST", "/v1/tokens", "chess-key", strings.Repeat("x", 1000<<10), nil)
			if errors.Is(err, api.ErrInvalidRequest) {
				return nil
			}
			return err
		})
	})
}

func TestSlowRequestsHoldOnlyTheirOwnAppsPlaces(t *testing.T) {
	withLimits(t, Limits{MaxAppRequestsInProgress: 2}, func(h harness) {
		h.join("m", "")
		body, sender := io.Pipe()
		stalled := httptest.NewRequest("POST", "/v1/tokens", body)
		stalled.Header.Set("Authorization", "Bearer chess-key")
		go h.broker.ServeHTTP(httptest.NewRecorder(), stalled)
		go func() { _ = h.client.Do(h.Context(), "GET", "/v1/matches/m", "chess-key", nil, nil) }()
		synctest.Wait()
		defer sender.Close()
		ask := func(int) error { return h.askTickets("chess", "m", 1, 0) }
		h.flood(0, flagAppInProgress, ask)
		h.wantServed(h.askTickets("golf", "m", 1, 0))
		h.idle(inspectTimeout + inspectInterval)
		h.wantServed(ask(0))
	})
}

func TestNewMatchesAreLimitedButRunningOnesGoOn(t *testing.T) {
	withLimits(t, Limits{MaxAppMatchesPerSecond: 1}, func(h harness) {
		h.beat(report("a", "a1", "eu", h.join("played", "").held(1)))
		wait := h.flood(59, flagAppMatches, func(n int) error { return h.askTickets("chess", fmt.Sprint(n), 1, 0) })
		h.wantServed(h.askTickets("golf", "new", 1, 0))
		h.wantServed(h.askTickets("chess", "played", 1, 3600))
		h.wantServed(h.askKick("chess", "played", 0))
		h.wantServed(h.askDelete("/v1/matches/0", "chess-key"))
		h.idle(wait)
		h.wantServed(h.askTickets("chess", "new", 1, 0))
	})
}

func TestKeepingAnEmptyMatchCountsAsMakingOne(t *testing.T) {
	withLimits(t, Limits{MaxAppMatchesPerSecond: 1}, func(h harness) {
		for n := range 58 {
			h.wantServed(h.askTickets("chess", fmt.Sprint(n), 1, 0))
		}
		h.flood(2, flagAppMatches, func(n int) error { return h.askTickets("chess", fmt.Sprint(n), 1, 20*60) })
	})
	withLimits(t, Limits{MaxAppMatchesPerSecond: 1}, func(h harness) {
		h.join("m", "")
		h.flood(59, flagAppMatches, func(n int) error { return h.askKick("chess", "m", n) })
	})
}

func TestOneAppCannotFillARelaysOrders(t *testing.T) {
	withLimits(t, Limits{}, func(h harness) {
		h.join("m", "")
		h.wantServed(h.askTickets("golf", "m", 1, 0))
		h.flood(maxOrders/2, flagAppOrders, func(int) error { return h.askKick("chess", "m", 0) })
		h.wantServed(h.askKick("golf", "m", 0))
		h.wantServed(h.askDelete("/v1/admin/apps/chess/matches/m/players/0", adminToken))

		obeying := report("a", "a1", "eu")
		orders := h.beat(obeying).Orders
		obeying.Obeyed = orders[len(orders)-1].Serial
		h.beat(obeying)
		h.wantServed(h.askKick("chess", "m", 0))
	})
}

func TestOneAppsRulesCannotOverfillAHeartbeat(t *testing.T) {
	withLimits(t, Limits{}, func(h harness) {
		var rules grant.Rules
		for n := range grant.MaxRules {
			rules.List = append(rules.List, grant.Rule{Player: fmt.Sprintf("%0128d", n), Pipe: strings.Repeat(`"`, 128), Effect: grant.Send, At: 1})
		}
		behind := report("a", "a1", "eu")
		for n, app := range strings.Fields(strings.Repeat("chess ", 20) + "golf") {
			s := h.spend(h.tryTicket(app, fmt.Sprint(n), ""))
			_, err := h.broker.fleet.store.UpdateMatch(h.Context(), app, s.Match.Name, func(m store.Match) store.Match {
				m.Rules = rules
				return m
			})
			h.wantServed(err)
			behind.Matches = append(behind.Matches, s.held(1))
		}
		if orders := h.beat(behind).Orders; orders[0].Match.App != "chess" || orders[len(orders)-1].Match.App != "golf" {
			h.Error("an app got no correction")
		}
	})
}

func TestOnePlayerCannotUseUpRenewals(t *testing.T) {
	withLimits(t, Limits{}, func(h harness) {
		greedy, other := h.join("m", ""), h.join("n", "")
		h.flood(300, flagAppRequests, func(int) error {
			_, err := h.client.Renew(h.Context(), greedy.Renewal, "")
			return err
		})
		h.rejoin(other)
	})
}

func TestPlayersCannotStarveTheirGameServer(t *testing.T) {
	withLimits(t, Limits{MaxAppRequestsPerSecond: 10}, func(h harness) {
		var players []seat
		for n := range 100 {
			players = append(players, h.join(fmt.Sprint(n), ""))
		}
		h.flood(minRequestBurst, flagAppRequests, func(n int) error {
			_, err := h.client.Renew(h.Context(), players[n%len(players)].Renewal, "")
			return err
		})
		h.join("m", "")
		h.rejoin(h.spend(h.tryTicket("golf", "m", "")))
	})
}

func TestRoomsAreOneApp(t *testing.T) {
	for flag, test := range map[string]struct {
		limits          Limits
		members, served int
	}{
		flagAppRequests: {Limits{MaxAppRequestsPerSecond: 10}, 1000, 2},
		flagAppMatches:  {Limits{MaxAppMatchesPerSecond: 1}, 1, 60},
	} {
		withLimits(t, test.limits, func(h harness) {
			h.flood(test.served, flag, func(n int) error {
				return h.client.Do(h.Context(), "POST", heartbeat.TicketsPath, heartbeat.Credential(relaySecret), heartbeat.TicketRequest{
					RelayID: "a", Run: "a1", TTL: api.DefaultTTL, Members: make([]heartbeat.TicketMember, test.members),
					Match: heartbeat.Match{App: grant.RoomApp, Name: fmt.Sprint(n), Instance: fmt.Sprint(n), Generation: 1},
				}, nil)
			})
			h.join("m", "")
		})
	}
}

// The routes are left out, as signing this many tickets is slow.
func TestDefaultsLetAFullRelayJoinAndRenewAtOnce(t *testing.T) {
	withLimits(t, Limits{}, func(h harness) {
		request := httptest.NewRequest("POST", "/", nil)
		place := func(_ *http.Request, use *usage) (any, error) {
			return nil, use.addTicket(store.Match{}, api.DefaultTTL)
		}
		for n := range 10_000 {
			_, err := h.broker.quotas.serve(request, account{app: "chess"}, place)
			h.wantServed(err)
			for range 4 { // pipes
				_, err := h.broker.quotas.serveRenewal(request, grant.Grant{Match: grant.Match{App: "chess"}, Player: fmt.Sprint(n)}, place)
				h.wantServed(err)
			}
		}
	})
}

func TestAddressLimitsScale(t *testing.T) {
	for scale, served := range map[float64]int{0: 200, 0.1: 20, 3: 600} {
		withLimits(t, Limits{AddressLimitScale: scale}, func(h harness) {
			h.flood(served, flagAddressScale, func(int) error { return h.client.Do(h.Context(), "GET", "/health", "", nil, nil) })
		})
	}
}

func TestLimitsOutOfRange(t *testing.T) {
	for _, limits := range []Limits{
		{MaxAppMatchesPerSecond: -1}, {MaxAppOrders: maxOrders + 1}, {AddressLimitScale: math.NaN()}, {AddressLimitScale: -1},
	} {
		config := testConfig(t)
		config.Limits = limits
		if _, err := New(config); err == nil {
			t.Errorf("%+v was accepted", limits)
		}
	}
	withLimits(t, Limits{MaxAppRequestsPerSecond: math.MaxInt, MaxAppRequestsInProgress: math.MaxInt, MaxAppMatchesPerSecond: math.MaxInt},
		func(h harness) { h.rejoin(h.join("m", "")) })
}
