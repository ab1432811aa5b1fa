package sdk

import (
	"context"
	"fmt"
	"net/http"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/brokerclient"
	"github.com/culvert/culvert/regions"
)

// RegionQuery says whose regions to rank. BrokerURL is required.
type RegionQuery struct {
	BrokerURL string
	// BrokerPin is the hash of the broker's key, when the broker has no certificate that an authority signed.
	BrokerPin string
	// AllowPlaintext permits an http:// broker off loopback.
	AllowPlaintext bool
	// Current is the region in use, if any, which is kept unless another is clearly better.
	Current string
}

// RegionReport is what [Client.FindRegion] found.
type RegionReport struct {
	// Best is empty if no region has room, or none answered.
	Best    string             `json:"best"`
	Ranking []api.RankedRegion `json:"ranking"`
	// Regions are the broker's list, with their names and loads.
	Regions []api.Region `json:"regions"`
	// Measurements are for the game server, which puts each player's in its token request.
	Measurements api.Measurements `json:"measurements"`
}

// FindRegion fetches a broker's regions, probes them all at once and ranks them for this player. It needs no
// ticket. The probing takes under a second plus the slowest round trip. A broker's refusal is an [*api.Error].
func (c *Client) FindRegion(ctx context.Context, query RegionQuery) (RegionReport, error) {
	broker, err := brokerclient.New(brokerclient.Config{
		URL: query.BrokerURL, Pin: query.BrokerPin, AllowPlaintext: query.AllowPlaintext,
		RootCAs: c.config.RootCAs, Network: c.config.Network,
	})
	if err != nil {
		return RegionReport{}, err
	}
	defer broker.Close()
	var list api.RegionList
	if err := broker.Do(ctx, http.MethodGet, "/v1/regions", "", nil, &list); err != nil {
		return RegionReport{}, fmt.Errorf("list the regions: %w", err)
	}
	list.Regions = list.Regions[:min(len(list.Regions), api.MaxRegions)]
	measured, err := regions.Prober{Network: c.config.Network, RootCAs: c.config.RootCAs}.Measure(ctx, list.Regions)
	if err != nil {
		return RegionReport{}, err
	}
	ranked := regions.Rank(list.Regions, api.RankRequest{Players: []api.Measurements{measured}, Current: query.Current})
	return RegionReport{Best: ranked.Best, Ranking: ranked.Ranking, Regions: list.Regions, Measurements: measured}, nil
}
