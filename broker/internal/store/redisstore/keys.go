package redisstore

import (
	"hash/crc32"
	"net/url"
	"strconv"
)

const (
	// matchSpaces is how many hash slots of a cluster hold matches. A short, fixed list lets Age watch every
	// master that holds anything. Brokers that share a Redis must agree on it.
	matchSpaces = 16
	anyRegion   = ""
)

// space starts the names of keys that share a hash slot, so that one script can change them together. Only a key's
// first hash tag counts, and a user's name only ever ends a key, so a name can neither move a key nor forge another.
type space string

// place is where a record is kept.
type place struct {
	space space
	id    string
}

func (s space) key(name string) string { return string(s) + name }
func (p place) key() string            { return p.space.key("record:" + p.id) }

// indexKeys are what a script that reads an index declares. The second never exists, so a cluster refuses the script
// while the slot moves. Otherwise it would take the records that have yet to arrive for expired.
func (s space) indexKeys(index string) []string { return []string{s.key(index), s.key("absent")} }

// layout divides the keys among spaces. Relays and rooms have one each, with their indexes.
type layout struct {
	relays, rooms space
	matches       []space
}

func newLayout(prefix string) layout {
	tagged := func(tag string) space { return space(prefix + ":{" + tag + "}:") }
	l := layout{relays: tagged("relays"), rooms: tagged("rooms")}
	for i := range matchSpaces {
		l.matches = append(l.matches, tagged("matches-"+strconv.Itoa(i)))
	}
	return l
}

func (l layout) spaces() []space { return append([]space{l.relays, l.rooms}, l.matches...) }

func (l layout) spread(id string) place {
	return place{l.matches[crc32.ChecksumIEEE([]byte(id))%matchSpaces], id}
}

func (l layout) match(app, name string) place {
	return l.spread("match:" + url.QueryEscape(app) + ":" + name)
}

// journal keeps all of an app's in one space, so that one call finds those that are due.
func (l layout) journal(app, name string) place {
	return place{l.spread(app).space, "journal:" + url.QueryEscape(app) + ":" + name}
}

func (l layout) snapshot(instance string) place { return l.spread("snapshot:" + instance) }
func (l layout) relay(id string) place          { return place{l.relays, id} }
func (l layout) room(code string) place         { return place{l.rooms, code} }

const (
	allRelays       = "ids"
	regions         = "regions"
	occupiedMatches = "occupied"
	roomsInUse      = "in-use"
	noticeChannel   = "changed"
)

func readyRelays(region string) string  { return "ready:" + region }
func listedRooms(region string) string  { return "listed:" + region }
func dueJournals(app string) string     { return "journals:" + app }
func waitingJournals(app string) string { return "undelivered:" + app }
