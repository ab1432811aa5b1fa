package broker

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/brokerclient"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/pipe"
)

var (
	fuzzedMethods = []string{"GET", "POST", "PATCH", "DELETE"}
	fuzzedBearers = []string{"", "chess-key", adminToken, heartbeat.Credential(relaySecret)}
)

// FuzzRequests sends one request to a broker that has a relay, a match and a room. The broker must answer it
// properly, and still list what it holds. A text that is a name must also survive a path and a page's cursor.
func FuzzRequests(f *testing.F) {
	const get, post, patch, remove, stranger, game, operator, relay = 0, 1, 2, 3, 0, 4, 8, 12
	full := report("b", "b1", "US", occupied("golf", "n"))
	full.Codes = []heartbeat.Code{{Code: "BCDEFGHJ", InUse: true, Listing: &api.RoomDetails{}}}
	full.Snapshots, full.Findings = []heartbeat.Snapshot{{Instance: "i", Serial: 1}}, []heartbeat.Finding{{Serial: 1}}
	beat, _ := json.Marshal(full)
	for _, seed := range []struct {
		kind         byte
		target, body string
	}{
		{post | game, "/v1/tokens", oneTicket},
		{patch | game, "/v1/matches/m/players/%2F?pipe=voice", `{"send":false}`},
		{remove | game, "/v1/matches/m", "/"},
		{get | game, "/v1/rooms?limit=1&after=ABCDEFGH&region=EU", "a/../b"},
		{get | stranger, "/v1/rooms/abcdefgh", "%2F"},
		{post | stranger, "/v1/regions/best", `{"players":[{"regions":[{"id":"eu","rttMs":21,"loss":0},{"id":7}]}]}`},
		{get | operator, "/v1/admin/matches?prefix=m&limit=1&after=bQBh", "Zoë"},
		{remove | operator, "/v1/admin/rooms/ABCDEFGH/clients/1", ""},
		{post | operator, "/v1/relays/a/drain", ""},
		{post | relay, heartbeat.Path, string(beat)},
		{post | relay, heartbeat.TicketsPath, `{"relayId":"a","run":"a1","match":{"app":":rooms","instance":"i"},"ttlNanoseconds":1,"members":[{}]}`},
	} {
		f.Add(seed.kind, seed.target, seed.body)
	}
	f.Fuzz(func(t *testing.T, kind byte, target, body string) {
		withAdmin(t, func(h harness) {
			first := report("a", "a1", "eu", occupied("chess", "m"))
			first.Codes = []heartbeat.Code{{Code: "ABCDEFGH", InUse: true, Listing: &api.RoomDetails{}}}
			h.beat(first)
			if pipe.CheckName(body) == nil {
				h.checkNameSurvives(body)
			}
			if u, err := url.ParseRequestURI(target); err == nil {
				h.checkAnswer(fuzzedMethods[kind&3], u, fuzzedBearers[kind>>2&3], body)
			}
			for _, list := range []string{"/v1/relays", "/v1/regions", "/v1/admin/matches", "/v1/admin/rooms"} {
				h.adminGet(list, new(any))
			}
		})
	})
}

func (h harness) checkAnswer(method string, target *url.URL, bearer, body string) {
	request, answer := httptest.NewRequest(method, "/", strings.NewReader(body)), httptest.NewRecorder()
	request.URL = target
	request.Header.Set("Authorization", "Bearer "+bearer)
	h.broker.ServeHTTP(answer, request)
	var refusal api.ErrorReply
	switch text := answer.Body.Bytes(); {
	case (answer.Code == http.StatusNoContent || answer.Code == http.StatusAccepted) && bearer != "":
	case answer.Code == http.StatusOK && (json.Valid(text) || target.Path == "/" || strings.HasPrefix(target.Path, "/console")):
		if bearer != adminToken && (strings.HasPrefix(target.Path, "/v1/admin") || target.Path == "/v1/relays") {
			h.Errorf("%s %s is open to %q", method, target, bearer)
		}
	case answer.Code < 400 || answer.Code == http.StatusInternalServerError ||
		json.Unmarshal(text, &refusal) != nil || refusal.Error == nil || refusal.Error.Code == "":
		h.Errorf("%s %s: got %d %.200s", method, target, answer.Code, text)
	case len(text) > 8<<10 && bearer == "":
		h.Errorf("%s %s: a stranger's refusal has %d bytes", method, target, len(text))
	case bearer != "" && bytes.Contains(text, []byte(bearer)) && bearer != adminToken &&
		!strings.Contains(strings.ToLower(target.Path+target.RawQuery+body), bearer):
		h.Errorf("%s %s: %s shows the secret", method, target, text)
	}
}

func (h harness) checkNameSurvives(name string) {
	h.beat(report("c", "c1", "eu", occupied("golf", name), occupied("polo", name)))
	var apps []string
	for page := (matchList{}); len(apps) == 0 || page.Next != ""; {
		query := url.Values{"prefix": {name}, "limit": {"1"}, "after": {page.Next}}
		page = matchList{}
		if h.adminGet("/v1/admin/matches?"+query.Encode(), &page); len(page.Matches) != 1 || len(apps) > 3 {
			h.Fatalf("after %q, the page of %q is %+v", apps, name, page)
		}
		apps = append(apps, page.Matches[0].App)
	}
	if !strings.HasSuffix(strings.Join(apps, ","), "golf,polo") {
		h.Errorf("the pages of %q have %q", name, apps)
	}
	path, _ := brokerclient.Path("/v1/matches/", "match", name)
	var match api.Match
	if err := h.client.Do(h.Context(), "GET", path, "golf-key", nil, &match); err != nil || match.Match != name {
		h.Errorf("%s leads to %q, %v", path, match.Match, err)
	}
}
