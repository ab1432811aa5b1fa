package storetest

import (
	"fmt"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/control/grant"
)

func occupy(t *testing.T, s store.Store, app, name string, adjust ...func(*store.Match)) {
	t.Helper()
	match := store.Match{Match: grant.Match{App: app, Name: name, Instance: "i"}, Members: 2, Expires: time.Now().Add(long)}
	for _, change := range adjust {
		change(&match)
	}
	kept, err := s.UpdateMatch(t.Context(), app, name, func(store.Match) store.Match { return match })
	expect(t, kept.Exists(), err, true)
}

func expectOccupied(t *testing.T, s store.Store, prefix, after string, limit int, want ...string) {
	t.Helper()
	matches, err := s.OccupiedMatches(t.Context(), prefix, after, limit)
	var got []string
	for _, match := range matches {
		got = append(got, match.App+"/"+match.Name)
	}
	expect(t, got, err, want)
}

func occupiedMatchesArePaged(t *testing.T, s store.Store) {
	for i := range 40 {
		occupy(t, s, "golf", fmt.Sprintf("m%02d", i))
	}
	occupy(t, s, "chess", "m11")
	occupy(t, s, "golf", "m1")
	occupy(t, s, "a:b", "{é} (")
	expectOccupied(t, s, "", "", 3, "golf/m00", "golf/m01", "golf/m02")
	expectOccupied(t, s, "m1", "", 4, "golf/m1", "golf/m10", "chess/m11", "golf/m11")
	expectOccupied(t, s, "m1", store.SortKey("chess", "m11"), 2, "golf/m11", "golf/m12")
	expectOccupied(t, s, "m1", store.SortKey("golf", "m18"), 9, "golf/m19")
	expectOccupied(t, s, "m1", store.SortKey("golf", "m30"), 9)
	expectOccupied(t, s, "{", "", 9, "a:b/{é} (")
	expectOccupied(t, s, "M", "", 9)
	expectOccupied(t, s, "", "", 0)
}

func onlyOccupiedMatchesArePaged(t *testing.T, s store.Store) {
	for _, name := range []string{"a", "b", "c", "d", "e", "f"} {
		occupy(t, s, "golf", name)
	}
	occupy(t, s, "golf", "b", func(m *store.Match) { m.Members = 0 })
	occupy(t, s, "golf", "c", func(m *store.Match) { m.Rules.Ended = true })
	occupy(t, s, "golf", "d", func(m *store.Match) { m.Expires = time.Now().Add(short) })
	time.Sleep(2 * short)
	expectOccupied(t, s, "", "", 2, "golf/a", "golf/e")
	occupy(t, s, "golf", "b")
	occupy(t, s, "golf", "d")
	expectOccupied(t, s, "", "", 3, "golf/a", "golf/b", "golf/d")
}

func spareCodesAreNotInUse(t *testing.T, s store.Store) {
	put := func(code string, inUse bool, life time.Duration) {
		room := store.Room{Code: code, RelayID: "r", Run: "run", InUse: inUse, Expires: time.Now().Add(life)}
		kept, err := s.UpdateRoom(t.Context(), code, func(store.Room) store.Room { return room })
		expect(t, kept.Exists(), err, life > 0)
	}
	expectInUse := func(after string, limit int, want string) {
		t.Helper()
		rooms, err := s.RoomsInUse(t.Context(), after, limit)
		got := ""
		for _, room := range rooms {
			got += room.Code
		}
		expect(t, got, err, want)
	}
	for _, code := range []string{"D", "C", "A"} {
		put(code, true, long)
	}
	put("B", false, long)
	expectInUse("", 2, "AC")
	put("B", true, long)
	put("C", true, -time.Second)
	expectInUse("A", 9, "BD")
}
