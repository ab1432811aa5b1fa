package broker

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/internal/web/reply"
	"github.com/culvert/culvert/pipe"
)

type matchList struct {
	Matches    []matchRow `json:"matches"`
	Next       string     `json:"next,omitempty"`
	Incomplete bool       `json:"incomplete,omitempty"`
}

type matchRow struct {
	App     string   `json:"app"`
	Match   string   `json:"match"`
	Members int      `json:"members"`
	Relay   relayRef `json:"relay"`
}

type relayRef struct {
	ID     string `json:"id"`
	Region string `json:"region"`
}

func refOf(relay store.Relay) relayRef { return relayRef{relay.ID, relay.Region} }

func (b *Broker) listMatches(r *http.Request) (any, error) {
	ctx, query, relays := r.Context(), r.URL.Query(), b.fleet.newRelayCache()
	limit, err := pageLimit(query)
	if err != nil {
		return nil, err
	}
	prefix := query.Get("prefix")
	// Dots are no name, but can start one.
	if err := pipe.CheckName(prefix); err != nil && prefix != "" && prefix != "." && prefix != ".." {
		return nil, reply.Invalid("prefix %v", err)
	}
	after, err := base64.RawURLEncoding.DecodeString(query.Get("after"))
	if err != nil {
		return nil, reply.Invalid(`after must be the "next" of the page before`)
	}
	incomplete, err := b.fleet.rebuilding(ctx)
	if err != nil {
		return nil, err
	}
	rows, next, err := pager[store.Match, matchRow]{
		read: func(after string, limit int) ([]store.Match, error) {
			return b.fleet.store.OccupiedMatches(ctx, prefix, after, limit)
		},
		key: store.Match.SortKey,
		show: func(match store.Match) (*matchRow, error) {
			relay, err := relays.live(ctx, match.RelayID, match.Run)
			if !relay.Exists() {
				return nil, err
			}
			return &matchRow{match.App, match.Name, match.Members, refOf(relay)}, nil
		},
	}.page(string(after), limit)
	return matchList{rows, base64.RawURLEncoding.EncodeToString([]byte(next)), incomplete}, err
}

// endAnyMatch spares a room's match, because the room could never have another.
func (b *Broker) endAnyMatch(r *http.Request, use *usage, match store.Match) (any, error) {
	if match.App == grant.RoomApp {
		return nil, reply.Invalid("a room's match ends with its room: use DELETE /v1/admin/rooms/%s", match.Name)
	}
	return b.endMatch(r, use, match)
}

const (
	// maxSearches is how many run at once on a broker. Each costs about two heartbeats of every relay.
	maxSearches = 2
	// searchInterval is long because each look reads every relay's record.
	searchInterval = 250 * time.Millisecond
	// A relay's record keeps maxFindings, each until findingLifetime after its order.
	maxFindings, findingLifetime = 8, 10 * time.Second
)

// playerSearch asks every relay where a player is. An index of players would cost a write at every join and leave,
// to serve a question that is seldom asked.
type playerSearch struct {
	*fleet
	slots chan struct{}
}

type searchResult struct {
	Matches []matchRow `json:"matches"`
	// Unanswered counts the live relays that did not say in time.
	Unanswered int `json:"unanswered"`
	// Truncated says that the player may be in more matches than a reply holds.
	Truncated  bool `json:"truncated"`
	Incomplete bool `json:"incomplete,omitempty"`
}

func (s playerSearch) serve(r *http.Request) (any, error) {
	player, err := checkedName(r, "player")
	if err != nil {
		return nil, err
	}
	select {
	case s.slots <- struct{}{}:
		defer func() { <-s.slots }()
	default:
		return nil, reply.TryAgain(api.ErrUnavailable, "%d searches for players are running: try again shortly", maxSearches)
	}
	incomplete, err := s.rebuilding(r.Context())
	if err != nil {
		return nil, err
	}
	awaited, err := s.ask(r.Context(), player)
	if err != nil {
		return nil, err
	}
	result, err := s.collect(r.Context(), awaited)
	result.Incomplete = incomplete
	return result, err
}

// ask returns the serial of each live relay's order, by run. It is 0 for one that could not take it.
func (s playerSearch) ask(ctx context.Context, player string) (map[string]uint64, error) {
	awaited := map[string]uint64{}
	err := s.eachPageOfRelays(ctx, func(relays []store.Relay) error {
		now := time.Now()
		relays = slices.DeleteFunc(relays, func(relay store.Relay) bool { return !alive(now, relay) })
		serials := make([]uint64, len(relays))
		var orders errgroup.Group
		orders.SetLimit(concurrentUpdates)
		for i, relay := range relays {
			orders.Go(func() error {
				queued, err := s.order(ctx, nil, relay.ID, relay.Run, heartbeat.Order{Action: heartbeat.Find, Player: player})
				serials[i] = queued.LastOrder
				if errors.Is(err, api.ErrUnavailable) {
					return nil // one busy relay must not hide the others' answers
				}
				return err
			})
		}
		err := orders.Wait()
		for i, relay := range relays {
			awaited[relay.Run] = serials[i]
		}
		return err
	})
	return awaited, err
}

func (s playerSearch) collect(ctx context.Context, awaited map[string]uint64) (result searchResult, err error) {
	result.Matches = []matchRow{}
	for deadline := time.Now().Add(inspectTimeout); err == nil && len(awaited) > 0 && time.Now().Before(deadline); {
		if err := wait.Sleep(ctx, searchInterval); err != nil {
			return result, err
		}
		err = s.eachPageOfRelays(ctx, func(relays []store.Relay) error {
			for _, relay := range relays {
				for _, finding := range relay.Findings {
					if finding.Serial == awaited[relay.Run] {
						result.add(relay, finding.Matches)
						delete(awaited, relay.Run)
					}
				}
			}
			return nil
		})
	}
	result.Unanswered = len(awaited)
	slices.SortFunc(result.Matches, func(a, b matchRow) int {
		return cmp.Or(cmp.Compare(a.Match, b.Match), cmp.Compare(a.App, b.App))
	})
	return result, err
}

func (r *searchResult) add(relay store.Relay, matches []heartbeat.Match) {
	room := maxPage - len(r.Matches)
	r.Truncated = r.Truncated || len(matches) > room || len(matches) >= heartbeat.MaxFound
	for _, match := range matches[:min(len(matches), room)] {
		r.Matches = append(r.Matches, matchRow{match.App, match.Name, match.Members, refOf(relay)})
	}
}

func (f *fleet) eachPageOfRelays(ctx context.Context, visit func([]store.Relay) error) error {
	for after := ""; ; {
		relays, err := f.store.Relays(ctx, after, relaysPerPage)
		if err != nil || len(relays) == 0 {
			return err
		}
		after = relays[len(relays)-1].ID
		if err := visit(relays); err != nil || len(relays) < relaysPerPage {
			return err
		}
	}
}

// keepFindings holds a relay's answers in its own record, where they cost no write but the heartbeat's.
func keepFindings(now time.Time, kept, reported []heartbeat.Finding) []heartbeat.Finding {
	oldest := uint64(now.Add(-findingLifetime).UnixMicro()) // a serial is the time of its order
	findings := slices.DeleteFunc(slices.Concat(kept, reported), func(f heartbeat.Finding) bool { return f.Serial < oldest })
	return findings[max(len(findings)-maxFindings, 0):]
}
