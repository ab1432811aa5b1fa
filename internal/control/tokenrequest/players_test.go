package tokenrequest

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/culvert/culvert/broker/api"
)

func TestPlayersAreStrictInShape(t *testing.T) {
	for field, says := range map[string]string{
		`"players":{}`:                                                "players must be a list",
		`"players":[7]`:                                               "players[0] must be a JSON object",
		`"players":[{"region":[]}]`:                                   `did you mean "regions"`,
		`"players":[{},{"regions":[{"rtt":1}]}]`:                      `players[1].regions[0] has the unknown field "rtt"`,
		`"region":"eu","players":[{"regions":[]}]`:                    "give only one",
		`"players":[` + strings.Repeat("{},", api.MaxPlayers) + `{}]`: "at most 1000",
		`"players":[{"regions":[` + strings.Repeat("{},", api.MaxRegions) + `{}]}]`: "at most 128",
	} {
		_, err := Parse([]byte(withField(field)))
		if refusal, ok := errors.AsType[*api.Error](err); !ok || refusal.Status != 400 || !strings.Contains(err.Error(), says) {
			t.Errorf("%.60s: got %v, want a 400 saying %q", field, err, says)
		}
	}
}

func TestPlayersAreLenientInValue(t *testing.T) {
	got, err := Parse([]byte(withField(
		`"players":[{"regions":[{"id":"eu","rttMs":21.5,"loss":0.1},{"id":1,"rttMs":"fast"}]}]`)))
	want := []api.Measurements{{Regions: []api.Measurement{{ID: "eu", RTTMs: 21.5, Loss: 0.1}, {ID: "1", RTTMs: -1}}}}
	if err != nil || !reflect.DeepEqual(got.Players, want) {
		t.Errorf("got %+v, %v", got.Players, err)
	}
}
