package diskstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/control/grant"
)

// sample writes a database whose matches need several pages.
func sample(t *testing.T) (path string, data []byte, matches map[string]store.Match) {
	t.Helper()
	matches = map[string]store.Match{}
	for i := range os.Getpagesize() / 100 {
		match := store.Match{Match: grant.Match{App: "app", Name: strconv.Itoa(i), Instance: "i"}}
		matches[match.SortKey()] = match
	}
	path = filepath.Join(t.TempDir(), fileName)
	must(t, replace(path, records{matches: matches}))
	data, err := os.ReadFile(path)
	must(t, err)
	return path, data, matches
}

func edit(t *testing.T, path string, change func(*bbolt.Tx) error) []byte {
	t.Helper()
	db, err := openDB(path)
	must(t, err)
	must(t, errors.Join(db.Update(change), db.Close()))
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func TestAnUnreadableFileIsNamedAndLeftAsItIs(t *testing.T) {
	path, good, _ := sample(t)
	size, root := os.Getpagesize(), 0
	changed := func(change func(*bbolt.Tx) error) []byte {
		must(t, os.WriteFile(path, good, 0o600))
		return edit(t, path, change)
	}
	looped := changed(func(tx *bbolt.Tx) error { root = int(tx.Bucket(matchesBucket).Root()); return nil })
	binary.NativeEndian.PutUint64(looped[root*size+pageHeaderSize+childAt:], uint64(root))
	without := func(page int) []byte {
		return slices.Concat(good[:page*size], make([]byte, size), good[(page+1)*size:])
	}
	for name, test := range map[string]struct {
		data []byte
		says string
	}{
		"empty":            {nil, "damaged"},
		"text":             {bytes.Repeat([]byte("text"), size), "damaged"},
		"cut short":        {good[:3*size], "damaged"},
		"no first header":  {without(0), "damaged"},
		"no second header": {without(1), "damaged"},
		"a loop":           {looped, "damaged"},
		"a changed value":  {bytes.ReplaceAll(good, []byte(`"lastGrant":0`), []byte(`"lastGrant":1`)), "damaged"},
		"a lost match": {changed(func(tx *bbolt.Tx) error {
			return tx.Bucket(matchesBucket).Delete([]byte(store.SortKey("app", "1")))
		}), "damaged"},
		"another program's": {changed(func(tx *bbolt.Tx) error { return tx.DeleteBucket(metaBucket) }), "damaged"},
		"a later format": {changed(func(tx *bbolt.Tx) error {
			return errors.Join(tx.Bucket(metaBucket).Put(formatKey, []byte("3")), tx.DeleteBucket(matchesBucket))
		}), "has format 3, and this build reads 2: upgrade"},
	} {
		must(t, os.WriteFile(path, test.data, 0o600))
		s, err := Open(filepath.Dir(path), grace)
		if err == nil {
			must(t, s.Close())
		}
		if err == nil || !strings.HasPrefix(err.Error(), path) || !strings.Contains(err.Error(), test.says) {
			t.Errorf("%s: got %v", name, err)
		}
		if after, _ := os.ReadFile(path); !bytes.Equal(after, test.data) {
			t.Errorf("%s: the file was changed", name)
		}
	}
}

// The start of each page holds its header, and the offsets and sizes that bbolt follows unchecked.
func TestAChangedByteIsReportedOrHarmless(t *testing.T) {
	path, good, want := sample(t)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	defer file.Close()
	set := func(at int, value byte) {
		_, err := file.WriteAt([]byte{value}, int64(at))
		must(t, err)
	}
	for at, value := range good {
		if at%os.Getpagesize() >= 96 {
			continue
		}
		for _, mask := range []byte{0x01, 0x43} {
			set(at, value^mask)
			if got, err := load(path); err == nil && !reflect.DeepEqual(got.matches, want) {
				t.Fatalf("with byte %d changed, %d of %d matches loaded and no error", at, len(got.matches), len(want))
			}
		}
		set(at, value)
	}
}

func TestFormat1StillOpens(t *testing.T) {
	path := filepath.Join(t.TempDir(), "matches.db")
	const record = `{"app":"a","name":"m","instance":"i","generation":2,"stayInRegion":true,"relayId":"r","run":"x",` +
		`"region":"eu","lastGrant":4,"rules":{"list":[{"player":"p","pipe":"v","effect":"send","at":3}]},"ended":["h"],` +
		`"members":1,"expires":"2030-01-01T00:00:00Z"}`
	edit(t, path, func(tx *bbolt.Tx) error {
		meta, _ := tx.CreateBucket([]byte("meta"))
		matches, _ := tx.CreateBucket([]byte("matches"))
		return errors.Join(meta.Put([]byte("format"), []byte("1")), meta.Put([]byte("checksum"), []byte("2792291376")),
			matches.Put([]byte("m\x00a"), []byte(record)))
	})
	want := store.Match{
		Match:   grant.Match{App: "a", Name: "m", Instance: "i", Generation: 2, StayInRegion: true},
		RelayID: "r", Run: "x", Region: "eu", LastGrant: 4, Ended: []string{"h"}, Members: 1,
		Rules:   grant.Rules{List: []grant.Rule{{Player: "p", Pipe: "v", Effect: grant.Send, At: 3}}},
		Expires: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
	}
	if got, err := load(path); err != nil || !reflect.DeepEqual(got.matches[want.SortKey()], want) {
		t.Errorf("got %+v, %v", got, err)
	}
}
