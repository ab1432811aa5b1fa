package main

import (
	"context"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/internal/util/wait"
)

// tightHeapGoal makes /metrics show the live heap. Each collection sets the next one's goal from what it found
// alive, but by default never under 4 MiB, which would hide all that an idle server holds.
const tightHeapGoal = "GOGC=10"

const (
	// settleTime outlasts a killed player's connection, and the 45 s for which a relay keeps a spare one to its broker.
	settleTime = 50 * time.Second
	// Scrapes make garbage, and so cause collections. Two empty the pools, and the rest find the quietest moment.
	collectionsWatched = 12
	minWatch           = 5 * time.Second
	scrapeInterval     = 50 * time.Millisecond
)

// measureIdle measures the steady servers once the last of the players has timed out.
func (f *fleet) measureIdle(ctx context.Context) map[*server]measurement {
	must(f.t, wait.Sleep(ctx, settleTime))
	f.steadyRelay.watch(ctx, "let go of its players", func(m metrics) bool {
		return m.sum("culvert_relay_connections")+m.sum("culvert_relay_matches")+
			m.sum("culvert_relay_room_connections")+m.sum("culvert_relay_rooms") == 0
	})
	f.fillRedisPools(ctx)
	return map[*server]measurement{
		f.steadyRelay:  f.steadyRelay.measure(ctx, "culvert_relay_bytes_total", "culvert_relay_room_bytes_total"),
		f.steadyBroker: f.steadyBroker.measure(ctx, "culvert_broker_tickets_total"),
	}
}

// measure takes the least of each holding, as heartbeats and scrapes come and go.
func (s *server) measure(ctx context.Context, workMetrics ...string) measurement {
	const collections = "go_gc_duration_seconds_count"
	least := measurement{holdings{math.MaxInt, math.MaxInt, math.MaxInt}, map[string]int{}}
	first, start := s.scrape(ctx), time.Now()
	for _, name := range workMetrics {
		least.work[name] = first.sum(name)
	}
	s.watch(ctx, "collect its garbage", func(m metrics) bool {
		least.heap = min(least.heap, m.sum("go_memstats_next_gc_bytes"))
		least.goroutines = min(least.goroutines, m.sum("go_goroutines"))
		least.descriptors = min(least.descriptors, m.sum("process_open_fds"))
		return m.sum(collections) >= first.sum(collections)+collectionsWatched && time.Since(start) >= minWatch
	})
	s.fleet.log.note("%s holds %+v", s.name, least)
	return least
}

func (s *server) watch(ctx context.Context, goal string, reached func(metrics) bool) {
	for deadline := time.Now().Add(e2e.Patience); !reached(s.scrape(ctx)); {
		if time.Now().After(deadline) {
			s.fleet.log.fail("%s did not %s within %v", s.name, goal, e2e.Patience)
			return
		}
		must(s.fleet.t, wait.Sleep(ctx, scrapeInterval))
	}
}

// metrics is one scrape of a server.
type metrics struct {
	server *server
	text   string
}

func (s *server) scrape(ctx context.Context) metrics {
	t := s.fleet.t
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.Stdout.Field("Metrics"), nil)
	must(t, err)
	request.Header.Set("Accept-Encoding", "identity") // a compressor would be most of the server's heap
	response, err := (&http.Client{Timeout: e2e.Patience}).Do(request)
	must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return metrics{s, string(text)}
}

// sum adds up a metric over its labels. A missing one ends the soak, as 0 would pass.
func (m metrics) sum(name string) int {
	t, total, found := m.server.fleet.t, 0.0, false
	for line := range strings.Lines(m.text) {
		if strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{") {
			fields := strings.Fields(line)
			value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
			must(t, err)
			total, found = total+value, true
		}
	}
	if !found {
		t.Fatalf("%s has no metric %s", m.server.name, name)
	}
	return int(total)
}
