// Package roomdir is a relay's side of the fleet's room directory: which codes it holds, and what the broker has
// yet to hear of them.
//
// It keeps spare codes that the broker has already granted. A new room therefore has a code that is unique in the
// fleet and can be looked up at once, and making it never waits for the broker.
package roomdir

import (
	"container/list"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/relay/internal/room"
)

const (
	minSpares, maxSpares = 16, 1024
	// remindAfter is a third of the time that a broker keeps a code.
	remindAfter = time.Minute
	// The most codes in one report, and the most bytes in their listings.
	maxCodes, maxBytes = 256, 512 << 10
)

// Directory is a [room.Directory] and a [heartbeat.Directory]. It is safe for concurrent use.
type Directory struct {
	log *slog.Logger

	mu     sync.Mutex
	byCode map[string]*entry
	// Each entry is in one of these, oldest first.
	news, told list.List
	spares     []*entry // granted, and free for a room
	requested  int      // spares that the broker has yet to grant
	demand     int      // rooms made since the last report
}

type use uint8

const (
	requested use = iota
	spare
	inRoom
	released
)

type entry struct {
	code    string
	use     use
	listing *api.RoomDetails

	queue *list.List
	place *list.Element
	// everSent says that the broker may know the code, and sentAsIs that it has not changed since it was last sent.
	everSent, sentAsIs bool
	toldAt             time.Time
	contested          bool // another relay holds the code
}

// New returns a directory with no codes. Its first report asks for spares.
func New(log *slog.Logger) *Directory { return &Directory{log: log, byCode: map[string]*entry{}} }

// Take returns a code for a new room. With no spare it draws one, which is all but certain to be free.
func (d *Directory) Take() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.demand++
	if len(d.spares) == 0 {
		return d.draw(inRoom).code
	}
	e := d.spares[0]
	d.spares, e.use = d.spares[1:], inRoom
	d.changed(e)
	return e.code
}

// List publishes a room's details, or withdraws them if they are nil.
func (d *Directory) List(code string, details *api.RoomDetails) {
	d.mu.Lock()
	defer d.mu.Unlock()
	e := d.byCode[code]
	e.listing = details
	d.changed(e)
}

// Release gives up the code of a room that has ended.
func (d *Directory) Release(code string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	e := d.byCode[code]
	if !e.everSent { // so rooms that come and go while the broker is away leave nothing behind
		d.forget(e)
		return
	}
	e.use, e.listing = released, nil
	d.changed(e)
}

// Due returns news first, and then reminders.
func (d *Directory) Due(now time.Time) (codes []heartbeat.Code, more bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.requestSpares()
	budget := maxBytes
	for _, queue := range []*list.List{&d.news, &d.told} {
		for place := queue.Front(); place != nil; place = place.Next() {
			e := place.Value.(*entry)
			if queue == &d.told && now.Sub(e.toldAt) < remindAfter {
				break
			}
			listing, size := fit(e.listing)
			if budget -= size; budget < 0 || len(codes) == maxCodes {
				return codes, true
			}
			e.everSent, e.sentAsIs = true, true
			codes = append(codes, heartbeat.Code{Code: e.code, Gone: e.use == released, InUse: e.use == inRoom, Listing: listing})
		}
	}
	return codes, false
}

// Acknowledge records the broker's answer to the last Due.
func (d *Directory) Acknowledge(now time.Time, sent []heartbeat.Code, taken []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, code := range sent {
		if e := d.byCode[code.Code]; e != nil && e.sentAsIs {
			d.settle(now, e, slices.Contains(taken, e.code))
		}
	}
}

// ResendAll makes every code due.
func (d *Directory) ResendAll() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.told.Len() > 0 {
		d.changed(d.told.Front().Value.(*entry))
	}
}

// requestSpares aims at twice the latest demand. A surplus is not given back: later rooms use it up.
func (d *Directory) requestSpares() {
	for want := min(minSpares+2*d.demand, maxSpares); len(d.spares)+d.requested < want; d.requested++ {
		d.draw(requested)
	}
	d.demand = 0
}

func (d *Directory) settle(now time.Time, e *entry, taken bool) {
	switch e.use {
	case requested:
		d.requested--
		if !taken {
			e.use, d.spares = spare, append(d.spares, e)
		}
	case spare:
		if taken {
			d.spares = slices.DeleteFunc(d.spares, func(other *entry) bool { return other == e })
		}
	case inRoom:
		if taken && !e.contested {
			d.log.Warn("another relay holds this room's code, so the room can be joined here but not looked up",
				"room", e.code)
		}
		e.contested = taken
	case released:
	}
	if e.use == released || taken && e.use != inRoom {
		d.forget(e)
		return
	}
	e.toldAt = now
	e.moveTo(&d.told)
}

func (d *Directory) draw(as use) *entry {
	e := &entry{use: as}
	for e.code == "" || d.byCode[e.code] != nil {
		e.code = room.NewCode()
	}
	d.byCode[e.code] = e
	d.changed(e)
	return e
}

// changed lets news keep its place, so that a busy room cannot put its own report off for ever.
func (d *Directory) changed(e *entry) {
	e.sentAsIs = false
	if e.queue != &d.news {
		e.moveTo(&d.news)
	}
}

func (d *Directory) forget(e *entry) {
	e.queue.Remove(e.place)
	delete(d.byCode, e.code)
}

func (e *entry) moveTo(queue *list.List) {
	if e.queue != nil {
		e.queue.Remove(e.place)
	}
	e.queue, e.place = queue, queue.PushBack(e)
}

// fit returns a listing and the most that it can take as JSON. It leaves out metadata that no report could carry.
func fit(listing *api.RoomDetails) (_ *api.RoomDetails, size int) {
	if listing == nil {
		return nil, 0
	}
	const fieldNames, escapedByte, punctuation = 128, len(`\u0000`), len(`"":"",`)
	bare := fieldNames + escapedByte*len(listing.DisplayName)
	size = bare
	for key, value := range listing.Metadata {
		size += escapedByte*(len(key)+len(value)) + punctuation
	}
	if size <= maxBytes {
		return listing, size
	}
	trimmed := *listing
	trimmed.Metadata = map[string]string{}
	return &trimmed, bare
}
