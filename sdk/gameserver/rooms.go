package gameserver

import (
	"context"
	"iter"
	"net/http"
	"net/url"

	"github.com/culvert/culvert/broker/api"
)

// Rooms yields the listed rooms of a region, or of all if it is empty, in order of code. It fetches each page as it
// is needed, and stops after an error. A refusal is an [*api.Error].
func (c *Client) Rooms(ctx context.Context, region string) iter.Seq2[api.ListedRoom, error] {
	return func(yield func(api.ListedRoom, error) bool) {
		for after := ""; ; {
			var page api.RoomList
			query := url.Values{"region": {region}, "after": {after}}
			if err := c.broker.Do(ctx, http.MethodGet, "/v1/rooms?"+query.Encode(), c.key, nil, &page); err != nil {
				yield(api.ListedRoom{}, err)
				return
			}
			for _, room := range page.Rooms {
				if !yield(room, nil) {
					return
				}
			}
			if after = page.Next; after == "" {
				return
			}
		}
	}
}
