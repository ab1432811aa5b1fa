package broker

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/culvert/culvert/internal/control/heartbeat"
)

const adminToken = "the admin token"

func withAdmin(t *testing.T, test func(h harness)) {
	synctest.Test(t, func(t *testing.T) {
		config := testConfig(t)
		config.AdminToken = adminToken
		test(newHarness(t, config))
	})
}

func (h harness) wantStatus(from, token, route string, want int) *httptest.ResponseRecorder {
	h.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, answer := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
	request.RemoteAddr = from + ":1"
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("Origin", "https://game.test")
	if h.broker.ServeHTTP(answer, request); answer.Code != want {
		h.Errorf("%s: got %d %.200s, want %d", route, answer.Code, answer.Body, want)
	}
	return answer
}

func (h harness) adminGet(path string, into any) {
	h.Helper()
	if err := h.client.Do(h.Context(), "GET", path, adminToken, nil, into); err != nil {
		h.Error(err)
	}
}

func occupied(app, name string) heartbeat.Match {
	return heartbeat.Match{App: app, Name: name, Instance: app + name, Generation: 1, Members: 2}
}

func TestConsoleFollowsTheAdminToken(t *testing.T) {
	inBubble(t, func(h harness) {
		routes := []string{"GET /", "GET /console", "GET /console/main.js", "GET /v1/relays", "GET /v1/admin/matches"}
		config := testConfig(h.T)
		for _, token := range []string{"", "first", "second", ""} {
			config.AdminToken = token
			if err := h.broker.Rekey(config); err != nil {
				h.Fatal(err)
			}
			for _, route := range routes {
				if token != "" {
					h.wantStatus("10.0.0.2", token, route, http.StatusOK)
				} else if body := h.wantStatus("10.0.0.2", "second", route, http.StatusNotFound).Body; !strings.Contains(body.String(), "CULVERT_ADMIN_TOKEN") {
					h.Errorf("%s does not say how to turn it on: %s", route, body)
				}
			}
			if token == "second" {
				h.wantStatus("10.0.0.2", "first", "GET /v1/relays", http.StatusUnauthorized)
			}
		}
	})
}

func TestAdminRoutesTakeOnlyTheTokenInTheHeader(t *testing.T) {
	withAdmin(t, func(h harness) {
		for pattern, methods := range h.broker.adminRoutes() {
			for method := range methods {
				answer := h.wantStatus("10.0.0.2", "chess-key", method+" "+pattern, http.StatusUnauthorized)
				if origin := answer.Header().Get("Access-Control-Allow-Origin"); origin != "" {
					h.Errorf("%s %s is open to the origin %s", method, pattern, origin)
				}
			}
		}
		h.wantStatus("10.0.0.2", "", "GET /v1/admin/matches?token=the+admin+token", http.StatusUnauthorized)
	})
}

func TestWrongAdminTokensAreLimitedByAddress(t *testing.T) {
	withAdmin(t, func(h harness) {
		const route = "GET /v1/relays"
		for range 50 {
			h.wantStatus("10.0.0.2", adminToken, route, http.StatusOK)
			h.wantStatus("10.0.0.2", "", route, http.StatusUnauthorized)
		}
		for range 20 {
			h.wantStatus("10.0.0.2", "wrong", route, http.StatusUnauthorized)
		}
		h.wantStatus("10.0.0.2", "wrong", route, http.StatusTooManyRequests)
		h.wantStatus("10.0.0.2", adminToken, route, http.StatusTooManyRequests)
		h.wantStatus("10.0.0.3", adminToken, route, http.StatusOK)
		time.Sleep(time.Second)
		h.wantStatus("10.0.0.2", adminToken, route, http.StatusOK)
	})
}

func TestAdminRoutesRefuseBadInput(t *testing.T) {
	withAdmin(t, func(h harness) {
		h.beat(report("r", "r", "eu", occupied(":rooms", "ABCDEFGH")))
		for _, route := range []string{
			"GET matches?limit=101", "GET matches?after=*", "GET matches?prefix=%00", "GET matches?prefix=%ff",
			"GET players/%01/matches", "GET apps/%01/matches/m", "GET rooms?after=A", "GET rooms/nonsense",
			"DELETE rooms/ABCDEFGH/clients/0", "DELETE rooms/ABCDEFGH/clients/4294967297", "DELETE apps/:rooms/matches/ABCDEFGH",
		} {
			h.wantStatus("10.0.0.2", adminToken, strings.Replace(route, " ", " /v1/admin/", 1), http.StatusBadRequest)
		}
	})
}

func TestMatchListLeavesOutADeadRelay(t *testing.T) {
	withAdmin(t, func(h harness) {
		dying := report("dying", "dying", "eu")
		for i := range 60 {
			dying.Matches = append(dying.Matches, occupied("chess", fmt.Sprint("b", i)))
		}
		h.beat(dying)
		time.Sleep(silenceLimit + time.Second)
		h.beat(report("r", "r", "us", occupied("chess", "a"), occupied("golf", "a"), occupied("chess", "c"), occupied("chess", "d")))
		emptied := occupied("chess", "d")
		emptied.Members = 0
		h.beat(report("r", "r", "us", emptied))

		var got []string
		pages := 0
		for after := ""; pages == 0 || after != ""; pages++ {
			var list matchList
			h.adminGet("/v1/admin/matches?limit=1&after="+after, &list)
			for _, row := range list.Matches {
				got = append(got, fmt.Sprint(row))
			}
			after = list.Next
		}
		if want := []string{"{chess a 2 {r us}}", "{golf a 2 {r us}}", "{chess c 2 {r us}}"}; !slices.Equal(got, want) || pages <= 3 {
			h.Errorf("got %q in %d pages, want %q, and empty pages in place of one long read", got, pages, want)
		}
	})
}

func TestPlayerSearchIsBoundedAndCountsSilence(t *testing.T) {
	withAdmin(t, func(h harness) {
		h.beat(report("mute", "mute", "eu"))
		h.beat(report("r", "r", "eu"))
		results := make(chan searchResult, maxSearches)
		for range maxSearches {
			go func() {
				var result searchResult
				h.adminGet("/v1/admin/players/alice/matches", &result)
				results <- result
			}()
		}
		synctest.Wait()
		h.wantStatus("10.0.0.2", adminToken, "GET /v1/admin/players/bob/matches", http.StatusServiceUnavailable)

		answer := report("r", "r", "eu")
		for _, order := range h.beat(answer).Orders {
			answer.Findings = append(answer.Findings, heartbeat.Finding{
				Serial: order.Serial, Matches: slices.Repeat([]heartbeat.Match{occupied("chess", "m")}, heartbeat.MaxFound),
			})
		}
		h.beat(answer)
		h.beat(report("r", "r", "eu")) // which must not displace the answers
		for range maxSearches {
			if result := <-results; len(result.Matches) != heartbeat.MaxFound || result.Unanswered != 1 || !result.Truncated {
				h.Errorf("got %+v", result)
			}
		}
		time.Sleep(findingLifetime)
		h.beat(report("r", "r", "eu"))
		if relay, err := h.broker.fleet.store.Relay(h.Context(), "r"); err != nil || len(relay.Findings) > 0 {
			h.Errorf("the relay's record still has %d findings (%v)", len(relay.Findings), err)
		}
	})
}
