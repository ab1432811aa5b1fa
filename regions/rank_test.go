package regions

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/culvert/culvert/broker/api"
)

var fleet = []api.Region{{ID: "us"}, {ID: "eu"}, {ID: "ap"}, {ID: "busy", Load: 0.9}, {ID: "full", Load: 1}}

func path(id string, rtt, loss float64) api.Measurement {
	return api.Measurement{ID: id, RTTMs: rtt, Loss: loss}
}

// player has paths without loss to eu, us and ap, in that order.
func player(rtts ...float64) (m api.Measurements) {
	for i, rtt := range rtts {
		m.Regions = append(m.Regions, path([]string{"eu", "us", "ap"}[i], rtt, 0))
	}
	return m
}

func party(players ...api.Measurements) []api.Measurements { return players }

// crowd is n players alike, and some others.
func crowd(n int, each api.Measurements, others ...api.Measurements) []api.Measurements {
	return append(slices.Repeat(party(each), n), others...)
}

func alone(paths ...api.Measurement) []api.Measurements {
	return party(api.Measurements{Regions: paths})
}

func TestRank(t *testing.T) {
	for _, test := range []struct {
		name    string
		players []api.Measurements
		current string
		order   string // of the regions that anyone reached
		score   float64
		says    string
	}{
		{"nearest", party(player(96, 21, 200)), "", "us eu ap", 21, "21 ms round trip"},
		{"loss", alone(path("us", 96, 0.1), path("eu", 170, 0)), "", "us eu", 146, "50 ms for 10% loss"},
		{"loss outweighs distance", alone(path("us", 20, 0.1), path("eu", 50, 0)), "", "eu us", 50, ""},
		{"load", alone(path("busy", 10, 0), path("eu", 40, 0)), "", "busy eu", 35, "25 ms for being 90% full"},
		{"full and unknown", alone(path("full", 1, 0), path("mars", 1, 0), path("EU", 90, 0)), "", "eu", 90, ""},
		{"worst player", party(player(10, 80), player(150, 80)), "", "us eu", 80, "worst of 2 players"},
		{"mean within 10%", party(player(100, 110), player(100, 20)), "", "us eu", 110, "within 10% of eu"},
		{"mean beyond 10%", party(player(100, 111), player(100, 20)), "", "eu us", 100, ""},
		{"ties do not chain", party(player(100, 108, 116), player(100, 50, 1)), "", "us eu ap", 108, ""},
		{"id", party(player(30, 30, 30)), "", "ap eu us", 30, ""},
		{"one cannot reach", party(player(900, 5), player(900)), "", "eu us", 900, ""},
		{"one reaches nothing", party(player(50, 20), player()), "", "us eu", 100_020, "not reached by 1 of 2"},
		{"one say each", alone(path("eu", 40, 0), path("eu", 1, 0)), "", "eu", 40, ""},
		{"gain under 10 ms", party(player(3, 12)), "US", "us eu", 12, "kept as the current"},
		{"gain under a third", party(player(61, 90)), "us", "us eu", 90, "kept as the current"},
		{"gain of both", party(player(20, 30)), "us", "eu us", 20, ""},
		{"current cut off", party(player(90, 5), player(90)), "us", "eu us", 90, ""},
		{"current full", alone(path("full", 1, 0), path("eu", 9, 0)), "full", "eu", 9, ""},
	} {
		got := Rank(fleet, api.RankRequest{Players: test.players, Current: test.current})
		var order []string
		for _, entry := range got.Ranking {
			if entry.Unreached < len(test.players) {
				order = append(order, entry.Region)
			}
		}
		first := got.Ranking[0]
		if strings.Join(order, " ") != test.order || got.Best != order[0] || len(got.Ranking) != 4 ||
			first.Score != test.score || !strings.Contains(first.Reason, test.says) {
			t.Errorf("%s: got %+v, want %s, led by %g saying %q", test.name, got, test.order, test.score, test.says)
		}
	}
}

func TestTheWorstTenthOfAPartyDoesNotDecide(t *testing.T) {
	european := api.Measurements{Regions: []api.Measurement{path("eu", 25, 0), path("ap", 240, 0)}}
	onlyAP := alone(path("ap", 20, 0))[0]
	asian := api.Measurements{Regions: []api.Measurement{path("eu", 400, 0), path("ap", 20, 0)}}
	for _, test := range []struct {
		name          string
		players       []api.Measurements
		current, best string
		score         float64
		says          string
	}{
		{"one reports only ap", crowd(39, european, onlyAP), "", "eu", 25, "1 of 40 players badly served"},
		{"one is far from eu", crowd(39, european, asian), "", "eu", 25, "1 of 40 players badly served"},
		{"a whole tenth", crowd(36, european, onlyAP, onlyAP, asian, asian), "", "eu", 25, "4 of 40 players badly served"},
		{"over a tenth", crowd(35, european, crowd(5, asian)...), "", "ap", 240, "35 of 40 players badly served"},
		{"ten players", crowd(9, european, onlyAP), "", "eu", 25, "1 of 10 players badly served"},
		{"nine players", crowd(8, european, onlyAP), "", "ap", 240, "8 of 9 players badly served"},
		{"no move for one", crowd(39, european, onlyAP), "eu", "eu", 25, "kept as the current"},
		{"no stay for one", crowd(39, european, onlyAP), "ap", "eu", 25, ""},
		{"nor through the mean", crowd(9, player(25, 27), player(9000, 27)), "", "eu", 25, "mean score 25"},
		{"a dead heat serves all", crowd(9, player(25, 25), alone(path("us", 25, 0))...), "", "us", 25, ""},
		{"some measured nothing", crowd(34, european, crowd(5, player(), onlyAP)...), "", "eu", 500_025, "6 of 40"},
		{"most measured nothing", crowd(39, player(), european), "", "eu", 3_900_025, ""},
	} {
		got := Rank(fleet, api.RankRequest{Players: test.players, Current: test.current})
		if first := got.Ranking[0]; got.Best != test.best || first.Score != test.score || !strings.Contains(first.Reason, test.says) {
			t.Errorf("%s: got %+v, want %s with %g saying %q", test.name, first, test.best, test.score, test.says)
		}
	}
}

var nonsense = []string{
	`{"id":"ap"}`, `{"id":"ap","rttMs":null}`, `{"id":"ap","rttMs":-1}`, `{"id":"ap","rttMs":"1"}`,
	`{"id":"ap","rttMs":1e300}`, `{"id":"ap","rttMs":1e999}`, `{"id":"ap","rttMs":[]}`, `{"rttMs":1}`, `null`, `7`,
	`{"id":"ap","rttMs":1,"loss":-1}`, `{"id":"ap","rttMs":1,"loss":1}`, `{"id":"ap","rttMs":1,"loss":"NaN"}`,
}

func TestNonsenseNeverWins(t *testing.T) {
	paths := []api.Measurement{path("ap", math.NaN(), 0), path("ap", 1, math.NaN()), path("ap", math.Inf(-1), 0)}
	for _, text := range nonsense {
		// A game server decodes what a player sent, and encodes it again for the broker.
		var received, forwarded api.Measurement
		if err := json.Unmarshal([]byte(text), &received); err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		if again, err := json.Marshal(received); err != nil || json.Unmarshal(again, &forwarded) != nil {
			t.Fatalf("%s cannot be forwarded: %v", text, err)
		}
		paths = append(paths, received, forwarded)
	}
	for _, bad := range paths {
		if got := Rank(fleet, api.RankRequest{Players: alone(bad), Current: "ap"}); got.Best != "" {
			t.Errorf("%+v alone: got %+v", bad, got)
		}
		if got := Rank(fleet, api.RankRequest{Players: alone(bad, path("us", 9999, 0.9)), Current: "ap"}); got.Best != "us" {
			t.Errorf("%+v beside a dreadful path: got %+v", bad, got)
		}
	}
}

func TestRankingProperties(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		request := api.RankRequest{Players: make([]api.Measurements, 1+random.IntN(4))}
		for i := range request.Players {
			for _, region := range fleet {
				rtt := float64(random.IntN(60) - 5) // some are negative, and many tie
				request.Players[i].Regions = append(request.Players[i].Regions, path(region.ID, rtt, 0))
			}
		}
		got := Rank(fleet, request)
		for i, earlier := range got.Ranking {
			for _, later := range got.Ranking[i+1:] {
				if earlier.Unreached > later.Unreached || earlier.Score > later.Score*1.1+0.01 {
					t.Fatalf("%s is before %s in %+v", earlier.Region, later.Region, got)
				}
			}
		}
		regions := slices.Clone(fleet)
		random.Shuffle(len(regions), func(i, j int) { regions[i], regions[j] = regions[j], regions[i] })
		if shuffled := Rank(regions, request); !reflect.DeepEqual(shuffled, got) {
			t.Fatalf("the order of the regions turned %+v into %+v", got, shuffled)
		}
		request.Current = fleet[random.IntN(len(fleet))].ID
		request.Current = Rank(fleet, request).Best
		if again := Rank(fleet, request); again.Best != request.Current {
			t.Fatalf("the same measurements moved the party twice: %+v", request)
		}
	}
}

func FuzzRank(f *testing.F) {
	for _, text := range nonsense {
		f.Add(`{"players":[{"regions":[{"id":"eu","rttMs":21,"loss":0.1},` + text + `]}],"current":"ap"}`)
	}
	f.Fuzz(func(t *testing.T, body string) {
		var request api.RankRequest
		if json.Unmarshal([]byte(body), &request) != nil {
			return
		}
		got := Rank(fleet, request)
		_, err := json.Marshal(got)
		flawed := slices.ContainsFunc(got.Ranking, func(r api.RankedRegion) bool { return r.Reason == "" || r.Score < 0 })
		if err != nil || flawed || len(got.Ranking) != 4 || got.Best != "" && got.Ranking[0].Unreached == len(request.Players) {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}
