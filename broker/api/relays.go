package api

import "time"

// RelayList answers GET /v1/relays. Next, if set, is the "after" of the next page.
type RelayList struct {
	Relays []RelayStatus `json:"relays"`
	Next   string        `json:"next,omitempty"`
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
}
