// Package journal turns what relays log of a match into its events and its usage. It has no store or clock.
//
// One record holds who is present, the totals, and the events that wait to be delivered. So one atomic write takes a
// relay's entries and queues their events, and neither can happen without the other.
package journal

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/grant"
)

const (
	// Lifetime is how long usage is kept after a match's end, and how long an event is tried.
	Lifetime = time.Hour
	// maxInstances bounds the uses of one name that are told apart.
	maxInstances = 16
)

// Journal is the record of one match name. Its JSON is what stores hold. Change only a [Journal.Clone].
type Journal struct {
	App  string `json:"app"`
	Name string `json:"name"`
	// Instances are oldest first.
	Instances []Instance `json:"instances"`
	Backlog
	// Made are the events of the change in hand. Whoever writes it queues them, if they are wanted.
	Made []Event `json:"-"`
	// Failures counts the tries of the first event, and RetryAt is the next.
	Failures int       `json:"failures,omitempty"`
	RetryAt  time.Time `json:"retryAt,omitzero"`
	// LeasedUntil keeps other brokers from delivering while one does.
	LeasedUntil time.Time `json:"leasedUntil,omitzero"`
	Expires     time.Time `json:"expires"`
}

// Event is an event with its id.
type Event struct {
	ID   string    `json:"id"`
	Body api.Event `json:"body"`
}

// Exists is false for the zero value.
func (j Journal) Exists() bool { return j.Name != "" }

// Clone returns a copy that shares nothing which changes.
func (j Journal) Clone() Journal {
	j.Instances = slices.Clone(j.Instances)
	for i := range j.Instances {
		in := &j.Instances[i]
		in.Serials, in.Members, in.Players = maps.Clone(in.Serials), maps.Clone(in.Members), maps.Clone(in.Players)
	}
	return j
}

// Due is when a broker should next deliver or check something, or zero for never.
func (j Journal) Due() (due time.Time) {
	if len(j.Events) > 0 {
		due = j.RetryAt
	}
	for _, in := range j.Instances {
		if !in.Ended && (due.IsZero() || in.CheckAt.Before(due)) {
			due = in.CheckAt
		}
	}
	if !due.IsZero() && due.Before(j.LeasedUntil) {
		return j.LeasedUntil
	}
	return due
}

// Tidy follows every change. It drops what can no longer be asked for, and sets the expiry.
func (j *Journal) Tidy(now time.Time) {
	j.Instances = j.Instances[max(len(j.Instances)-maxInstances, 0):]
	j.Expires = now.Add(Lifetime)
	for i := range j.Instances {
		switch in := &j.Instances[i]; {
		case in.Ended && i < len(j.Instances)-1:
			*in = Instance{ID: in.ID, Generation: in.Generation, Ended: true}
		case !in.Ended && in.CheckAt.Add(Lifetime).After(j.Expires):
			j.Expires = in.CheckAt.Add(Lifetime)
		}
	}
	if len(j.Events) == 0 {
		j.Events, j.Failures, j.RetryAt = nil, 0, time.Time{}
		return
	}
	j.Expires = j.Expires.Add(Lifetime) // so that events too old to try are counted, and do not just vanish
	if j.RetryAt.IsZero() {
		j.RetryAt = now
	}
}

func (j *Journal) find(instance string) *Instance {
	if i := slices.IndexFunc(j.Instances, func(in Instance) bool { return in.ID == instance }); i >= 0 {
		return &j.Instances[i]
	}
	return nil
}

// Usage is that of an instance, or if that is empty of the latest.
func (j Journal) Usage(instance string) (_ api.Usage, known bool) {
	if instance == "" && j.Exists() {
		instance = j.Instances[len(j.Instances)-1].ID
	}
	usage, in := api.Usage{Match: j.Name, Instance: instance, Players: []api.PlayerUsage{}}, j.find(instance)
	if in == nil {
		return usage, false
	}
	usage.Ended = in.Ended || !in.EndedAt.IsZero()
	for _, name := range slices.Sorted(maps.Keys(in.Players)) {
		usage.Players = append(usage.Players, api.PlayerUsage{Player: name, Totals: in.Players[name].totals(in.Heard)})
	}
	return usage, true
}

// Placement is a match on one run of a relay.
type Placement struct {
	grant.Match
	RelayID, Run, Region string
}

// open returns a match's instance, which it starts if need be.
func (j *Journal) open(at time.Time, p Placement) writer {
	if in := j.find(p.Instance); in != nil {
		return writer{j, in}
	}
	j.App, j.Name = p.App, p.Name
	j.Instances = append(j.Instances, Instance{ID: p.Instance, Generation: p.Generation, RelayID: p.RelayID, Run: p.Run})
	slices.SortStableFunc(j.Instances, func(a, b Instance) int { return cmp.Compare(a.Generation, b.Generation) })
	w := writer{j, j.find(p.Instance)}
	w.emit(at, api.MatchStarted, "started", api.EventData{Relay: p.RelayID, Region: p.Region})
	return w
}
