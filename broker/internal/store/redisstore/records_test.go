package redisstore

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/test/redistest"
)

func countUp(m store.Match) store.Match {
	m.Instance, m.Expires = "i", time.Now().Add(time.Hour)
	m.LastGrant++
	return m
}

func expectCount(t *testing.T, s store.Store, want uint64) {
	t.Helper()
	if got := must(s.Match(t.Context(), "app", "m")).LastGrant; got != want {
		t.Errorf("the count is %d, want %d", got, want)
	}
}

func TestWritersOnSeveralBrokersLoseNoUpdate(t *testing.T) {
	url := redistest.Start(t, redistest.Options{}).URL()
	var writers sync.WaitGroup
	for range 10 {
		s := open(t, url)
		for range 10 {
			writers.Go(func() {
				if _, err := s.UpdateMatch(t.Context(), "app", "m", countUp); err != nil {
					t.Error(err)
				}
			})
		}
	}
	writers.Wait()
	expectCount(t, open(t, url), 100)
}

// cutFirstScript proxies a server, but hangs up in place of the reply to the first script, after calling meanwhile.
func cutFirstScript(t *testing.T, server string, meanwhile func()) (address string) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	var workers sync.WaitGroup
	t.Cleanup(func() {
		listener.Close()
		workers.Wait()
	})
	var once sync.Once
	serve := func(client net.Conn) {
		defer client.Close()
		redis := must(net.Dial("tcp", server))
		var doomed atomic.Bool
		workers.Go(func() {
			defer redis.Close()
			_, _ = io.Copy(redis, io.TeeReader(client, writerFunc(func(request []byte) {
				if bytes.Contains(request, []byte("evalsha")) {
					once.Do(func() { doomed.Store(true) })
				}
			})))
		})
		_, _ = io.Copy(client, io.TeeReader(redis, writerFunc(func([]byte) {
			if doomed.Swap(false) {
				meanwhile()
				client.Close()
			}
		})))
	}
	workers.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			workers.Go(func() { serve(client) })
		}
	})
	return listener.Addr().String()
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}

func TestAWriteWhoseReplyIsLostCountsOnce(t *testing.T) {
	server := redistest.Start(t, redistest.Options{})
	other := open(t, server.URL())
	must(other.UpdateMatch(t.Context(), "app", "m", countUp)) // loads the script
	proxy := cutFirstScript(t, server.Address(), func() { must(other.UpdateMatch(t.Context(), "app", "m", countUp)) })
	match, err := open(t, "redis://"+proxy).UpdateMatch(t.Context(), "app", "m", countUp)
	if err != nil || match.LastGrant != 2 {
		t.Errorf("got %d, %v; want the result of the first sending, 2", match.LastGrant, err)
	}
	expectCount(t, other, 3)
}

func TestWritesClearExpiredRoomsFromIndexes(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{})
	s, rooms := open(t, server.URL()), newLayout("culvert").rooms
	put := func(code string, life time.Duration) {
		must(s.UpdateRoom(t.Context(), code, func(store.Room) store.Room {
			return store.Room{Code: code, Region: "eu", Listing: new(api.RoomDetails), Expires: time.Now().Add(life)}
		}))
	}
	put("KEPT", time.Hour)
	for i := range 20 {
		put(fmt.Sprint(i), 200*time.Millisecond)
	}
	eventually(t, "only one room to be filed", func() bool {
		put("KEPT", time.Hour)
		return must(server.Client().HLen(t.Context(), rooms.key("filed")).Result()) == 1
	})
	for _, index := range []string{"due", listedRooms(anyRegion), listedRooms("eu")} {
		if codes := must(server.Client().ZRange(t.Context(), rooms.key(index), 0, -1).Result()); len(codes) != 1 {
			t.Errorf("%s holds %v", index, codes)
		}
	}
}

func TestPrefixesKeepFleetsApart(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{})
	must(open(t, server.URL()+"?prefix=staging").UpdateMatch(t.Context(), "app", "m", countUp))
	expectCount(t, open(t, server.URL()), 0)
	for _, key := range must(server.Client().Keys(t.Context(), "*").Result()) {
		if !strings.HasPrefix(key, "staging:") {
			t.Errorf("%s lacks the prefix", key)
		}
	}
}

func TestAFullRedisRefusesOnlyNewMatches(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{})
	s := open(t, server.URL())
	must(s.UpdateMatch(t.Context(), "app", "m", countUp))
	must(server.Client().ConfigSet(t.Context(), "maxmemory", "1").Result())
	if _, err := s.UpdateMatch(t.Context(), "app", "new", countUp); !errors.Is(err, store.ErrFull) {
		t.Errorf("got %v, want %v", err, store.ErrFull)
	}
	must(s.UpdateMatch(t.Context(), "app", "m", countUp))
	expectCount(t, s, 2)
	must(s.Age(t.Context()))
	if err := s.PutSnapshot(t.Context(), heartbeat.Snapshot{Instance: "i", Serial: 1}); err != nil {
		t.Errorf("a running match's snapshot, and so its relay's heartbeat, failed: %v", err)
	}
}
