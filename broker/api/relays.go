package api

import "time"

// RelayList answers GET /v1/relays. Next, if set, is the "after" of the next page.
type RelayList struct {
	Relays []RelayStatus `json:"relays"`
	Next   string        `json:"next,omitempty"`
	// Incomplete says that the store has just started or come back, so a live relay may be missing or shown as dead.
	Incomplete bool `json:"incomplete,omitempty"`
}

// RelayStatus is what a broker knows of a relay.
type RelayStatus struct {
	ID     string `json:"id"`
	Run    string `json:"run"`
	Region string `json:"region"`
	// State is "starting", "ready", "draining", "drained", "stopping" or "dead".
	State       string    `json:"state"`
	Connections int       `json:"connections"`
	Capacity    int       `json:"capacity"`
	HeardAt     time.Time `json:"heardAt"`
	// RegionName is for people.
	RegionName string     `json:"regionName,omitempty"`
	Usage      RelayUsage `json:"usage,omitzero"`
}

// RelayUsage is what a relay holds, and what it has carried in this run. Two readings of one run give rates.
type RelayUsage struct {
	// At is when it was read, by the relay's clock.
	At time.Time `json:"at"`
	// Processor is the share of its cores that the relay has used in the last few seconds, from 0 to 1.
	Processor float64 `json:"processor,omitempty"`
	// Matches are those with members.
	Matches int `json:"matches"`
	Rooms   int `json:"rooms"`
	// BytesIn and BytesOut count pipe frames and rooms' data, without the transports' own bytes.
	BytesIn  uint64 `json:"bytesIn"`
	BytesOut uint64 `json:"bytesOut"`
	// Drops counts discards by reason. The reasons of rooms start with "room_message_" or "room_packet_".
	Drops map[string]uint64 `json:"drops,omitempty"`
}

// BusyProcessor is the [RelayUsage.Processor] from which a relay is given no new matches.
const BusyProcessor = 0.8
