package broker

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/pipe"
)

func currentReport(id string, matches ...heartbeat.Match) heartbeat.Report {
	r := report(id, id+"-run", "eu", matches...)
	r.Version = heartbeat.Version
	return r
}

func (h harness) tryRole(match string) (api.Ticket, error) {
	reply := api.TokenReply{Tickets: make([]api.Ticket, 1)}
	request := api.TokenRequest{Match: match, Members: []api.Member{{Player: "alice", Pipe: "voice", Hearing: pipe.HearListed}}}
	err := h.client.Do(h.Context(), "POST", "/v1/tokens", "chess-key", request, &reply)
	return reply.Tickets[0], err
}

func (h harness) setHearing(match string, hears map[string][]string) error {
	return h.client.Do(h.Context(), "PATCH", "/v1/matches/"+match+"/hearing?pipe=voice", "chess-key", api.HearingChange{Hears: hears}, nil)
}

func (h harness) makeListed(match string) error {
	change := api.PermissionChange{Hearing: pipe.HearListed}
	return h.client.Do(h.Context(), "PATCH", "/v1/matches/"+match+"/players/alice?pipe=voice", "chess-key", change, nil)
}

func (h harness) wantRefusal(err error, code api.Reason, says string) {
	h.Helper()
	if !errors.Is(err, code) || !strings.Contains(err.Error(), says) {
		h.Errorf("got %v, want %s saying %q", err, code, says)
	}
}

func TestAMatchOnAnOldRelayIsRefusedRoles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t, testConfig(t))
		h.beat(report("old", "old-run", "eu"))
		_, err := h.tryRole("new")
		h.wantRefusal(err, api.ErrNoRelay, "too old")
		plain := h.join("m", "")
		h.beat(currentReport("new"))
		_, err = h.tryRole("m")
		for _, err := range []error{err, h.makeListed("m"), h.setHearing("m", map[string][]string{"alice": {}})} {
			h.wantRefusal(err, pipe.ErrUnsupportedVersion, `relay "old"`)
		}
		if renewed := h.rejoin(plain); renewed.relay.ID != "old" || !renewed.Rules.IsZero() {
			t.Errorf("the refusals left %+v", renewed)
		}
		for i := range 20 {
			if s := h.spend(h.tryRole(fmt.Sprint(i))); s.relay.ID != "new" {
				t.Fatalf("a role was placed on %s", s.relay.ID)
			}
		}
	})
}

func TestAMatchThatHasHadRolesNeverMovesToAnOldRelay(t *testing.T) {
	for name, give := range map[string]func(harness, seat){
		"ticket": func(h harness, _ seat) { h.spend(h.tryRole("m")) },
		"rule":   func(h harness, _ seat) { h.wantRefusal(h.makeListed("m"), api.ErrUnconfirmed, "silent") },
		"list": func(h harness, _ seat) {
			h.wantRefusal(h.setHearing("m", map[string][]string{"alice": {}}), api.ErrUnconfirmed, "silent")
		},
		"report": func(h harness, s seat) {
			held := s.held(1)
			held.Roles = true
			h.beat(currentReport("first", held))
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := newHarness(t, testConfig(t))
				h.beat(currentReport("first"))
				plain := h.join("m", "")
				give(h, plain)
				time.Sleep(2 * silenceLimit)
				h.beat(report("old", "old-run", "eu"))
				_, err := h.client.Renew(t.Context(), plain.Renewal, "")
				h.wantRefusal(err, api.ErrNoRelay, "too old")
				h.beat(currentReport("second"))
				if moved := h.rejoin(plain); moved.relay.ID != "second" {
					t.Errorf("it moved to %s", moved.relay.ID)
				}
			})
		})
	}
}

func TestListsAreBoundedInTheStoreAndInEachReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t, testConfig(t))
		h.beat(currentReport("first"))
		var speakers []string
		for i := range pipe.MaxHeard {
			speakers = append(speakers, fmt.Sprintf("%0120d", i))
		}
		table := func(prefix string, speakers []string) map[string][]string {
			hears := map[string][]string{}
			for i := range 12 { // 300 KB
				hears[fmt.Sprint(prefix, i)] = speakers
			}
			return hears
		}
		seats := []seat{h.join("a", ""), h.join("b", ""), h.join("c", "")}
		for _, s := range seats {
			h.wantRefusal(h.setHearing(s.Match.Name, table("x", speakers)), api.ErrUnconfirmed, "silent")
		}
		h.wantRefusal(h.setHearing("a", table("y", speakers)), pipe.ErrLimitReached, "524288 bytes")

		// The silent relay was given no order for the later ones, and its report shows what it lacks.
		var got []string
		back := currentReport("first", seats[1].held(1), seats[2].held(1))
		for _, want := range []int{2, 1, 0} {
			orders := h.beat(back).Orders
			if back.Matches = nil; len(orders) == 1 && want == 2 { // the reply to a report has only the orders from before it
				orders = h.beat(back).Orders
			}
			if len(orders) != want {
				t.Fatalf("a reply has %d orders, want %d", len(orders), want)
			}
			for _, order := range orders {
				if back.Obeyed = order.Serial; len(order.Lists) == 12 && reflect.DeepEqual(order.Lists[0].Speakers, speakers) {
					got = append(got, order.Match.Name)
				}
			}
		}
		if slices.Sort(got); !slices.Equal(got, []string{"a", "b", "c"}) {
			t.Errorf("the relay got the lists of %q", got)
		}
		h.wantRefusal(h.setHearing("a", table("x", []string{})), api.ErrUnconfirmed, "silent")
		h.wantRefusal(h.setHearing("a", table("y", speakers)), api.ErrUnconfirmed, "silent")
	})
}
