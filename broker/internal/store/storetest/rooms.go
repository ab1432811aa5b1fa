package storetest

import (
	"slices"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/broker/internal/store"
)

var listing = &api.RoomDetails{DisplayName: "Lobby", MaximumClients: 4, Metadata: map[string]string{"map": "dunes"}}

func putRoom(t *testing.T, s store.Store, code, region string, listing *api.RoomDetails, life time.Duration) {
	t.Helper()
	room := store.Room{
		Code: code, RelayID: "r", Run: "run", Region: region, Listing: listing, Expires: time.Now().Add(life),
	}
	kept, err := s.UpdateRoom(t.Context(), code, func(store.Room) store.Room { return room })
	expect(t, kept.Exists(), err, life > 0)
}

func expectListed(t *testing.T, s store.Store, region, after string, limit int, want ...string) {
	t.Helper()
	rooms, err := s.ListedRooms(t.Context(), region, after, limit)
	if err != nil || !slices.EqualFunc(rooms, want, func(r store.Room, code string) bool { return r.Code == code }) {
		t.Errorf("rooms in %q after %q: got %v, %v; want %v", region, after, rooms, err, want)
	}
}

func roomIsKeptUntilItExpires(t *testing.T, s store.Store) {
	putRoom(t, s, "A", "eu", listing, long)
	room, err := s.UpdateRoom(t.Context(), "A", func(store.Room) store.Room { return store.Room{} })
	expect(t, room.Exists(), err, false)
	room, err = s.Room(t.Context(), "A")
	expect(t, room.Listing, err, listing)

	putRoom(t, s, "A", "eu", listing, -time.Second)
	room, err = s.Room(t.Context(), "A")
	expect(t, room.Exists(), err, false)
	expectListed(t, s, "", "", 9)
}

func listingsFollowRooms(t *testing.T, s store.Store) {
	putRoom(t, s, "C", "eu", listing, long)
	putRoom(t, s, "B", "us", listing, long)
	putRoom(t, s, "A", "eu", listing, long)
	putRoom(t, s, "D", "eu", nil, long)
	expectListed(t, s, "", "", 9, "A", "B", "C")
	expectListed(t, s, "eu", "", 9, "A", "C")
	expectListed(t, s, "mars", "", 9)

	putRoom(t, s, "A", "us", listing, long)
	putRoom(t, s, "C", "eu", nil, long)
	putRoom(t, s, "D", "eu", listing, long)
	expectListed(t, s, "", "", 9, "A", "B", "D")
	expectListed(t, s, "eu", "", 9, "D")
	expectListed(t, s, "us", "", 9, "A", "B")
}

func pagesOfRoomsAreFull(t *testing.T, s store.Store) {
	for _, code := range []string{"A", "E", "EE", "G"} {
		putRoom(t, s, code, "eu", listing, long)
	}
	for _, code := range []string{"B", "C", "D", "F"} {
		putRoom(t, s, code, "eu", listing, short)
	}
	time.Sleep(2 * short)
	for _, region := range []string{"", "eu"} {
		expectListed(t, s, region, "", 2, "A", "E")
		expectListed(t, s, region, "E", 2, "EE", "G")
		expectListed(t, s, region, "F", 2, "G")
		expectListed(t, s, region, "", 0)
	}
}
