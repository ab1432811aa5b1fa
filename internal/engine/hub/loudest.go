package hub

import (
	"math"
	"time"
)

const (
	// A speaker keeps its place through a pause this long, and its level falls no faster than levelRelease a second.
	speakerHold  = 600 * time.Millisecond
	levelRelease = 20
	// A newcomer must be this much louder than the quietest speaker, so that two alike do not swap at every frame.
	takeoverMargin = 6

	// Airtime is the seconds for which a speaker has been heard, forgotten over airtimeMemory. Past freeAirtime, each
	// second of it counts as airtimePenalty of level. So a turn in a conversation costs nothing, and a constant shout ends
	// up as quiet as a murmur.
	airtimeMemory  = 10
	freeAirtime    = 4
	airtimePenalty = 24
)

// voice is how loud a member is, by its own word, for the listeners that take only the loudest.
type voice struct {
	at             time.Time
	level, airtime float64
	score          float64
	// Of those listeners, so many could have had the last message, and so many did.
	offered, taken int
}

// place is one of a listener's loudest, as of its last message that the listener may hear. What it says to others holds none.
type place struct {
	voice  *voice
	player string
	at     time.Time
	score  float64
}

// noteLevel starts a message, which may carry no level.
func (m *member) noteLevel(now time.Time, level uint8) {
	if level == 0 {
		return
	}
	if m.voice == nil {
		m.voice = new(voice)
	}
	m.voice.speak(now, level)
}

func (v *voice) speak(now time.Time, level uint8) {
	elapsed := max(now.Sub(v.at), 0)
	if v.airtime *= math.Exp(-elapsed.Seconds() / airtimeMemory); v.taken > 0 {
		v.airtime += min(elapsed, speakerHold).Seconds() * float64(v.taken) / float64(v.offered)
	}
	v.level = max(float64(level), v.level-levelRelease*elapsed.Seconds())
	if elapsed > speakerHold {
		v.level = float64(level)
	}
	v.at, v.offered, v.taken = now, 0, 0
	v.score = v.level - airtimePenalty*max(v.airtime-freeAirtime, 0)
}

// picks reports whether a speaker is among the loudest of those that m may hear, and gives it a place if so.
func (m *member) picks(now time.Time, from *member) bool {
	speaker := from.voice
	speaker.offered++
	taken := place{speaker, from.Player, now, speaker.score}
	weakest, least, heldSince := -1, speaker.score-takeoverMargin, now.Add(-speakerHold)
	for i := range m.speakers {
		switch other := &m.speakers[i]; {
		case other.voice == speaker:
			*other = taken
			speaker.taken++
			return true
		case other.at.Before(heldSince):
			weakest, least = i, math.Inf(-1)
		case other.score < least:
			weakest, least = i, other.score
		}
	}
	switch {
	case len(m.speakers) < m.Loudest:
		m.speakers = append(m.speakers, taken)
	case weakest >= 0:
		m.speakers[weakest] = taken
	default:
		return false
	}
	speaker.taken++
	return true
}
