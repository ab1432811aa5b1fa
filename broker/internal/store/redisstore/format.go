package redisstore

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/control/heartbeat"
)

// formatVersion must rise when an older broker would do harm by rewriting a record, which drops the fields that
// it does not know.
const formatVersion = 1

type envelope[R any] struct {
	Version int `json:"version"`
	Record  R   `json:"record"`
}

func encode[R any](record R) ([]byte, error) { return json.Marshal(envelope[R]{formatVersion, record}) }

// decode returns the zero value for no data.
func decode[R any](data string) (R, error) {
	var stored envelope[R]
	var none R
	if data == "" {
		return none, nil
	}
	// The version is read even if a field has changed its type.
	switch err := json.Unmarshal([]byte(data), &stored); {
	case stored.Version > formatVersion:
		return none, fmt.Errorf("a record in redis has format %d, and this broker knows only %d: upgrade it",
			stored.Version, formatVersion)
	case err != nil || stored.Version < 1:
		return none, errForeignRecord
	}
	return stored.Record, nil
}

var errForeignRecord = errors.New("a record in redis is not a broker's: give brokers a key prefix of their own")

// The types below are converted to and from the store's, so a field that is missing here does not compile.

type matchRecord struct {
	matchIdentity
	matchState
}

type matchIdentity struct {
	App          string `json:"app"`
	Name         string `json:"name"`
	Instance     string `json:"instance"`
	Generation   uint64 `json:"generation"`
	StayInRegion bool   `json:"stayInRegion,omitempty"`
}

type matchState struct {
	grant.Match  `json:"-"`
	RelayID      string         `json:"relayId"`
	Run          string         `json:"run"`
	Region       string         `json:"region"`
	LastGrant    uint64         `json:"lastGrant"`
	Rules        grant.Rules    `json:"rules,omitzero"`
	Ended        []string       `json:"ended,omitempty"`
	EndConfirmed bool           `json:"endConfirmed,omitempty"`
	Room         heartbeat.Room `json:"room,omitzero"`
	Members      int            `json:"members,omitempty"`
	Expires      time.Time      `json:"expires"`
}

func newMatchRecord(m store.Match) matchRecord {
	return matchRecord{matchIdentity(m.Match), matchState(m)}
}

func (r matchRecord) match() store.Match {
	r.Match = grant.Match(r.matchIdentity)
	return store.Match(r.matchState)
}

type relayRecord struct {
	api.Relay    `json:"relay"`
	Started      time.Time           `json:"started"`
	Sequence     uint64              `json:"sequence"`
	State        heartbeat.State     `json:"state"`
	Connections  int                 `json:"connections"`
	Capacity     int                 `json:"capacity,omitempty"`
	AtShare      []string            `json:"atShare,omitempty"`
	RegionName   string              `json:"regionName,omitempty"`
	Probe        api.Probe           `json:"probe,omitzero"`
	RoomAddress  string              `json:"roomAddress,omitempty"`
	RoomAPI      string              `json:"roomApi,omitempty"`
	RoomWeb      string              `json:"roomWeb,omitempty"`
	Usage        api.RelayUsage      `json:"usage,omitzero"`
	Findings     []heartbeat.Finding `json:"findings,omitempty"`
	Orders       []heartbeat.Order   `json:"orders,omitempty"`
	LastOrder    uint64              `json:"lastOrder,omitempty"`
	Registration string              `json:"registration"`
	Heard        time.Time           `json:"heard"`
	Expires      time.Time           `json:"expires"`
}

func (r relayRecord) relay() store.Relay { return store.Relay(r) }

type roomRecord struct {
	Code    string           `json:"code"`
	RelayID string           `json:"relayId"`
	Run     string           `json:"run"`
	Region  string           `json:"region"`
	InUse   bool             `json:"inUse,omitempty"`
	Listing *api.RoomDetails `json:"listing,omitempty"`
	Expires time.Time        `json:"expires"`
}

func (r roomRecord) room() store.Room { return store.Room(r) }
