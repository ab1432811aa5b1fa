package journal

import (
	"bytes"
	"compress/flate"
	"encoding/json"
	"slices"
)

// packSize is how many events are packed together.
const packSize = 64

// Backlog is a match's undelivered events, oldest first. Stores rewrite a journal whole at each change, and tickets and
// heartbeats wait behind that. So all but the two ends of a long backlog are packed, and are copied without being parsed.
type Backlog struct {
	// Events are the next to deliver. There is one unless the whole backlog is empty.
	Events []Event `json:"events,omitempty"`
	Packs  []Pack  `json:"packs,omitempty"`
	Newest []Event `json:"newest,omitempty"`
}

// Pack is the JSON of a list of events, compressed with DEFLATE.
type Pack struct {
	Count int    `json:"count"`
	Data  []byte `json:"data"`
}

// Waiting counts the events.
func (b Backlog) Waiting() int {
	count := len(b.Events) + len(b.Newest)
	for _, pack := range b.Packs {
		count += pack.Count
	}
	return count
}

// Queue adds events behind the others. Like Remove, it changes nothing that a copy of the backlog shares.
func (b *Backlog) Queue(events []Event) {
	if len(b.Packs)+len(b.Newest) == 0 {
		room := min(max(packSize-len(b.Events), 0), len(events))
		b.Events, events = append(slices.Clip(b.Events), events[:room]...), events[room:]
	}
	if b.Newest = append(slices.Clip(b.Newest), events...); len(b.Newest) < packSize {
		return
	}
	// None of this can fail: the level is valid, events hold only text and numbers, and they are written to memory.
	compressor, _ := flate.NewWriter(nil, flate.BestSpeed)
	for b.Packs = slices.Clip(b.Packs); len(b.Newest) >= packSize; b.Newest = b.Newest[packSize:] {
		var data bytes.Buffer
		compressor.Reset(&data)
		_, _ = json.NewEncoder(compressor).Encode(b.Newest[:packSize]), compressor.Close()
		b.Packs = append(b.Packs, Pack{Count: packSize, Data: data.Bytes()})
	}
	b.Newest = slices.Concat(b.Newest) // which frees those that were packed
}

// Remove takes out the oldest events. It returns how many more were lost because the store has damaged their pack.
func (b *Backlog) Remove(count int) (unreadable int) {
	for count >= len(b.Events) {
		count, b.Events = count-len(b.Events), nil
		if len(b.Packs) == 0 {
			*b = Backlog{Events: slices.Concat(b.Newest[min(count, len(b.Newest)):])}
			return unreadable
		}
		pack := b.Packs[0]
		if b.Packs = b.Packs[1:]; count >= pack.Count {
			count -= pack.Count
		} else if json.NewDecoder(flate.NewReader(bytes.NewReader(pack.Data))).Decode(&b.Events) != nil {
			b.Events, unreadable, count = nil, unreadable+pack.Count-count, 0
		}
	}
	b.Events = b.Events[count:]
	return unreadable
}
