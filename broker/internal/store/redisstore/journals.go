package redisstore

import (
	"context"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/culvert/culvert/broker/internal/journal"
	"github.com/culvert/culvert/broker/internal/store"
)

func (s *redisStore) Journal(ctx context.Context, app, name string) (journal.Journal, error) {
	return read[journal.Journal](ctx, s, s.keys.journal(app, name))
}

func (s *redisStore) UpdateJournal(
	ctx context.Context, app, name string, change func(journal.Journal) journal.Journal,
) (journal.Journal, error) {
	return update(ctx, s, s.keys.journal(app, name), func(current journal.Journal) (journal.Journal, *filing) {
		next := change(current)
		if !next.Exists() {
			return next, nil
		}
		scores := map[string]int64{}
		if due := next.Due(); !due.IsZero() {
			scores[dueJournals(app)] = due.UnixMicro()
		}
		if len(next.Events) > 0 {
			scores[waitingJournals(app)] = 0
		}
		return next, &filing{expires: next.Expires, scores: scores, entry: store.SortKey(app, name) + journalEntry}
	})
}

// journalEntry keeps a journal's entry in indexes apart from its match's.
const journalEntry = "\x00journal"

var dueScript = redis.NewScript(indexLua + `
sweep(256)
local reply = redis.call('ZRANGE', KEYS[1], '-inf', ARGV[2], 'BYSCORE', 'LIMIT', 0, ARGV[3])
table.insert(reply, 1, tostring(redis.call('ZCOUNT', KEYS[2], '-inf', '+inf')))
return reply
`)

func (s *redisStore) DueJournals(ctx context.Context, app string, limit int) (names []string, waiting int, _ error) {
	in := s.keys.journal(app, "").space
	keys := []string{in.key(dueJournals(app)), in.key(waitingJournals(app))}
	reply, err := s.client.run(ctx, dueScript, keys, string(in), time.Now().UnixMicro(), limit)
	if err != nil {
		return nil, 0, err
	}
	for _, entry := range reply[1:] {
		_, name := store.SplitSortKey(entry)
		names = append(names, name)
	}
	waiting, err = strconv.Atoi(reply[0])
	return names, waiting, err
}
