package api

import "encoding/json"

// The limits of a request to rank regions.
const (
	MaxPlayers = MaxMembers
	// MaxRegions is how many measurements one player may give.
	MaxRegions = 128
)

// RegionList answers GET /v1/regions with the regions that can take a match, by id.
type RegionList struct {
	Regions []Region `json:"regions"`
}

// Region is a place that has relays.
type Region struct {
	ID string `json:"id"`
	// Name is for showing to players.
	Name string `json:"name"`
	// Load is the share of the region's capacity that is in use, from 0 to 1.
	Load  float64 `json:"load"`
	Probe Probe   `json:"probe"`
}

// Probe says where a region's round trip can be measured.
type Probe struct {
	// UDP is a host and port.
	UDP string `json:"udp,omitempty"`
	// HTTP is a URL.
	HTTP string `json:"http,omitempty"`
	// CertificateHashes pin the HTTP probe's certificate, as those of a [Relay] do.
	CertificateHashes []string `json:"certificateHashes,omitempty"`
}

// RankRequest is the body of POST /v1/regions/best.
type RankRequest struct {
	Players []Measurements `json:"players"`
	// Current is the region in use, if any, which is kept unless another is clearly better.
	Current string `json:"current,omitempty"`
}

// Measurements are what one player found.
type Measurements struct {
	Regions []Measurement `json:"regions"`
}

// Measurement is one player's path to one region. With a value out of range, the region counts as not reached.
type Measurement struct {
	ID string `json:"id"`
	// RTTMs is the median round trip, from 0 to 10,000.
	RTTMs float64 `json:"rttMs"`
	// Loss is the share of probes lost, from 0 to 1. A region that did not answer has 1.
	Loss float64 `json:"loss"`
}

// UnmarshalJSON never fails, so that one player's nonsense cannot spoil a party's request. A missing round trip
// and a value that is no number become -1, where the usual zero would make the best path of all.
func (m *Measurement) UnmarshalJSON(text []byte) error {
	var fields struct{ ID, RTTMs, Loss json.RawMessage }
	_ = json.Unmarshal(text, &fields) // anything but an object has no fields
	*m = Measurement{RTTMs: -1}
	if json.Unmarshal(fields.ID, &m.ID) != nil && json.Unmarshal(fields.ID, new(json.Number)) == nil {
		m.ID = string(fields.ID)
	}
	_ = json.Unmarshal(fields.RTTMs, &m.RTTMs)
	if fields.Loss != nil && json.Unmarshal(fields.Loss, &m.Loss) != nil {
		m.Loss = -1
	}
	return nil
}

// Ranking answers a [RankRequest].
type Ranking struct {
	// Best is the first region of the ranking, or empty if no player reached any.
	Best    string         `json:"best"`
	Ranking []RankedRegion `json:"ranking"`
}

// RankedRegion is one region's place in a [Ranking].
type RankedRegion struct {
	Region string `json:"region"`
	// Score is in milliseconds, and lower is better. Each player who did not reach the region adds 100,000,
	// unless that player is in the worst tenth of the party.
	Score float64 `json:"score"`
	// Unreached counts all the players who did not reach the region.
	Unreached int `json:"unreached,omitempty"`
	// Reason explains the score and the place to a person. Its wording may change.
	Reason string `json:"reason"`
}
