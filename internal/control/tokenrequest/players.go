package tokenrequest

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/culvert/culvert/broker/api"
)

// players is strict about the fields, which the game server writes, and lenient about their values, which come
// from players and must not cost a party its tickets.
func (o *object) players(field string) (players []api.Measurements) {
	for i, text := range o.optionalList(field, api.MaxPlayers) {
		path := fmt.Sprintf("%s[%d]", field, i)
		player := readObject(path, text, "regions")
		measured := player.optionalList("regions", api.MaxRegions)
		regions := make([]api.Measurement, len(measured))
		for j, text := range measured {
			player.err = cmp.Or(player.err, readObject(fmt.Sprintf("%s.regions[%d]", path, j), text, "id", "rttMs", "loss").err)
			_ = regions[j].UnmarshalJSON(text) // never fails
		}
		if o.err = cmp.Or(o.err, player.err); o.err != nil {
			return nil
		}
		players = append(players, api.Measurements{Regions: regions})
	}
	return players
}

func (o *object) optionalList(field string, most int) (items []json.RawMessage) {
	if value := o.value(field); value != nil && (json.Unmarshal(value, &items) != nil || len(items) > most) {
		o.fail(field, "must be a list of at most %d objects", most)
		return nil
	}
	return items
}
