package redisstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

const (
	// patience bounds a call that Redis keeps answering, but that keeps having to try again.
	patience = 10 * time.Second
	// receiptLifetime outlasts every resend of a write by a wide margin.
	receiptLifetime = 10 * callTimeout
)

// stored is a record as Redis holds it, or the zero value for none.
type stored struct{ revision, json string }

// filing says how a record is to be kept.
type filing struct {
	// expires deletes the record if it has passed.
	expires time.Time
	// scores name the indexes that hold the record. Equal scores sort by id.
	scores map[string]int64
	// entry stands for the record in indexes, in place of its id. It must be the same in every write.
	entry string
	// region, if set, is known for as long as the record would live.
	region string
	// evenIfFull makes a new record in a Redis that has reached its maxmemory.
	evenIfFull bool
	// hearing, if set, replaces the lists that are kept beside a match.
	hearing []byte
}

func (s *redisStore) fetch(ctx context.Context, at place) (stored, error) {
	fields, err := s.fields(ctx, at, "revision", "json")
	return stored{fields[0], fields[1]}, err
}

// fields has an empty string for each that is absent.
func (s *redisStore) fields(ctx context.Context, at place, names ...string) ([]string, error) {
	fields := make([]string, len(names))
	return fields, s.client.call(ctx, func(ctx context.Context) error {
		values, err := s.client.redis.HMGet(ctx, at.key(), names...).Result()
		for i, value := range values {
			fields[i], _ = value.(string)
		}
		return err
	})
}

func read[R any](ctx context.Context, s *redisStore, at place) (none R, _ error) {
	current, err := s.fetch(ctx, at)
	if err != nil {
		return none, err
	}
	return decode[R](current.json)
}

// update replaces a record by compare-and-set, in two round trips and one more for each race lost to another
// broker. With no filing, it writes nothing.
func update[R any](ctx context.Context, s *redisStore, at place, change func(R) (R, *filing)) (none R, _ error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	turn, err := s.queues.wait(ctx, at)
	if err != nil {
		return none, err
	}
	defer turn.end()
	current, err := s.fetch(ctx, at)
	for err == nil {
		record, decodeErr := decode[R](current.json)
		if decodeErr != nil {
			return none, decodeErr
		}
		next, how := change(record)
		if how == nil {
			return next, nil
		}
		data, encodeErr := encode(next)
		if encodeErr != nil {
			return none, fmt.Errorf("encode a record for redis: %w", encodeErr)
		}
		var written bool
		if written, current, err = s.swap(ctx, at, current.revision, data, *how); written {
			return next, nil
		}
	}
	if ctx.Err() == nil {
		turn.failOthers(err)
	}
	return none, err
}

// swap writes a record if it still has a revision, and otherwise returns what is there now.
func (s *redisStore) swap(
	ctx context.Context, at place, revision string, data []byte, how filing,
) (written bool, current stored, _ error) {
	nonce := rand.Text()
	keys := []string{at.key(), at.space.key("wrote:" + nonce)}
	args := []any{
		string(at.space), cmp.Or(how.entry, at.id), revision, nonce, data,
		time.Until(how.expires).Milliseconds(), receiptLifetime.Milliseconds(), how.region, how.evenIfFull, how.hearing,
	}
	for index, score := range how.scores {
		args = append(args, index, score)
	}
	reply, err := s.client.run(ctx, swapScript, keys, args...)
	if len(reply) < 2 {
		return err == nil, stored{}, err
	}
	return false, stored{reply[0], reply[1]}, nil
}

// query is a page of an index.
type query struct {
	space space
	index string
	// from is a bound on ids. Without one, the highest scores come first.
	from  string
	limit int
}

func following(id string) string { return "(" + id }

func list[R any](ctx context.Context, s *redisStore, q query) (page []R, _ error) {
	if q.limit <= 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	reply, err := []string{"again"}, error(nil)
	for err == nil && reply[0] == "again" {
		reply, err = s.client.run(ctx, pageScript, q.space.indexKeys(q.index), string(q.space), q.from, q.limit)
	}
	if err != nil {
		return nil, err
	}
	for _, data := range reply[1:] {
		record, err := decode[R](data)
		if err != nil {
			return nil, err
		}
		page = append(page, record)
	}
	return page, nil
}

// formatVersion must rise when an older broker would do harm by rewriting a record, which drops the fields that
// it does not know. A record that needs no roles is written in firstFormat, which all brokers can share.
const firstFormat, formatVersion = 1, 2

type envelope[R any] struct {
	Version int `json:"version"`
	Record  R   `json:"record"`
}

func encode[R any](record R) ([]byte, error) {
	if r, ok := any(record).(interface{ NeedsRoles() bool }); ok && r.NeedsRoles() {
		return json.Marshal(envelope[R]{formatVersion, record})
	}
	return json.Marshal(envelope[R]{firstFormat, record})
}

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
	case err != nil || stored.Version < firstFormat:
		return none, errForeignRecord
	}
	return stored.Record, nil
}

var errForeignRecord = errors.New("a record in redis is not a broker's: give brokers a key prefix of their own")
