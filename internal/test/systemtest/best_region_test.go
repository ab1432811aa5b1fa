package systemtest

import (
	"testing"
	"time"

	"github.com/culvert/culvert/broker/api"
)

func TestAGameServerRanksRegionsForAParty(t *testing.T) {
	inWorld(t, func(w *world) {
		w.startRelay(w.relayAt(spareIP, "us"))
		time.Sleep(2 * time.Second)
		player := func(eu, us float64) api.Measurements {
			return api.Measurements{Regions: []api.Measurement{{ID: "eu", RTTMs: eu}, {ID: "us", RTTMs: us}}}
		}
		for name, test := range map[string]struct {
			request api.RankRequest
			best    string
		}{
			"the party's": {api.RankRequest{Players: []api.Measurements{player(20, 40), player(200, 50)}}, "us"},
			"the nearer":  {api.RankRequest{Players: []api.Measurements{player(30, 31)}}, "eu"},
			"the current": {api.RankRequest{Players: []api.Measurements{player(30, 31)}, Current: "us"}, "us"},
		} {
			got, err := w.game.BestRegion(w.Context(), test.request)
			if err != nil || got.Best != test.best || len(got.Ranking) != 2 || got.Ranking[0].Region != test.best {
				t.Errorf("%s: got %+v, %v", name, got, err)
			}
		}
		_, err := w.game.BestRegion(w.Context(), api.RankRequest{})
		w.wantErr(err, api.ErrInvalidRequest)
	})
}
