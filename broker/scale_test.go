package broker

import (
	"context"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/brokerclient"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/test/redistest"
)

const matchesPerRelay = 100

// simulatedFleet is a broker with many relays, each of which reports its matches.
type simulatedFleet struct {
	*testing.B
	client *brokerclient.Client
	relays int
	beats  int
	joins  int
}

func (f *simulatedFleet) call(path, bearer string, request any) {
	if err := f.client.Do(context.Background(), "POST", path, bearer, request, nil); err != nil {
		f.Fatal(err)
	}
}

// beat has the next relay report some of its matches.
func (f *simulatedFleet) beat(matches int) {
	relay, round := f.beats%f.relays, f.beats/f.relays
	f.beats++
	id := fmt.Sprint("relay ", relay)
	r := report(id, id, fmt.Sprint("region ", relay%10))
	for i := range matches {
		name := fmt.Sprint(relay, "/", (round*matches+i)%matchesPerRelay)
		r.Matches = append(r.Matches, heartbeat.Match{App: "chess", Name: name, Instance: name, Generation: 1, Members: 8})
	}
	f.call(heartbeat.Path, heartbeat.Credential(relaySecret), r)
}

func (f *simulatedFleet) ticket(match string) {
	f.call("/v1/tokens", "chess-key", api.TokenRequest{
		Match: match, Region: "region 3", Members: []api.Member{{Player: "alice", Pipe: "voice"}},
	})
}

// measure times a call, with heartbeats in between that keep the relays alive and are not counted.
func (f *simulatedFleet) measure(name string, call func()) {
	f.Run(name, func(b *testing.B) {
		var heard time.Time
		for b.Loop() {
			if time.Since(heard) > heartbeat.Interval {
				b.StopTimer()
				for range f.relays {
					f.beat(0)
				}
				heard = time.Now()
				b.StartTimer()
			}
			call()
		}
	})
}

// BenchmarkFleet shows that a request costs about the same however large the fleet is.
func BenchmarkFleet(b *testing.B) {
	for _, store := range []string{"memory", "redis"} {
		for _, relays := range []int{10, 1000} {
			b.Run(fmt.Sprintf("%s/relays=%d", store, relays), func(b *testing.B) {
				config := testConfig(b)
				config.Limits = Limits{MaxAppRequestsPerSecond: math.MaxInt, MaxAppMatchesPerSecond: math.MaxInt}
				if store == "redis" {
					config.RedisURL = redistest.Start(b, redistest.Options{}).URL()
				}
				broker, err := New(config)
				if err != nil {
					b.Fatal(err)
				}
				defer broker.Close()
				f := &simulatedFleet{B: b, client: brokerclient.Local(broker), relays: relays}
				for range relays {
					f.beat(matchesPerRelay)
				}
				// A steady heartbeat reminds the broker of a sixtieth of its matches.
				f.measure("heartbeat", func() { f.beat(2) })
				f.measure("ticket to a running match", func() {
					f.joins++
					f.ticket(fmt.Sprint(f.joins%relays, "/", f.joins/relays%matchesPerRelay))
				})
				f.measure("ticket to a new match", func() {
					f.joins++
					f.ticket(fmt.Sprint("new ", f.joins))
				})
			})
		}
	}
}
