package pipe

import "cmp"

// Hearing says whose messages a member gets. The zero value is [HearAll].
type Hearing string

// The kinds of hearing.
const (
	HearAll        Hearing = "all"        // broadcasts, and messages addressed to it
	HearListed     Hearing = "listed"     // the same, but only from the speakers on its list in the pipe's hearing table
	HearEverything Hearing = "everything" // also messages addressed to others
)

// OrAll spells out the zero value.
func (h Hearing) OrAll() Hearing { return cmp.Or(h, HearAll) }

// Role is what the game server says of a member, beside its permissions. The zero value is an ordinary player.
type Role struct {
	Hearing Hearing `json:"hearing,omitempty"`
	// Hidden keeps it out of every other player's roster and events. It cannot send, and has no direct path.
	Hidden bool `json:"hidden,omitempty"`
	// Metadata is the game server's own text, which every roster shows.
	Metadata string `json:"metadata,omitempty"`
	// Loudest, unless it is 0, is how many speakers it gets at a time, of the messages that carry a level.
	Loudest int `json:"loudest,omitempty"`
	// Director lets it write the pipe's hearing table.
	Director bool `json:"director,omitempty"`
}

// The limits of roles, and of a hearing table.
const (
	MaxMetadataSize = 1 << 10
	MaxLoudest      = 32
	// MaxLevel is the loudest level. A level is this less the decibels below full scale, and 0 means that there is none.
	MaxLevel = 127
	// MaxHeard is the most speakers on one list. With the longest names, they fit a frame.
	MaxHeard = 200
	// MaxHearingSize bounds a table, as the sum of each list's [HearingSize].
	MaxHearingSize = 512 << 10
	// MaxHearingRate is how much of that size a director may write in a second.
	MaxHearingRate = 4 << 20
)

// HearingSize is what one list counts for: each name's bytes, and 8 more.
func HearingSize(listener string, speakers []string) int {
	size := len(listener) + 8
	for _, speaker := range speakers {
		size += len(speaker) + 8
	}
	return size
}
