package broker

import (
	"context"
	"encoding/base64"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/brokerclient"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/test/redistest"
)

const consoleRelays, consoleMatches = 100, 100_000

// BenchmarkConsole times the console's requests while every relay goes on reporting once a second.
func BenchmarkConsole(b *testing.B) {
	for _, store := range []string{"memory", "redis", "cluster"} {
		b.Run(store, func(b *testing.B) {
			config := testConfig(b)
			config.AdminToken = adminToken
			switch store {
			case "redis":
				config.RedisURL = redistest.Start(b, redistest.Options{}).URL()
			case "cluster":
				config.RedisURL = redistest.StartCluster(b, redistest.Options{}).URL()
			}
			broker, err := New(config)
			if err != nil {
				b.Fatal(err)
			}
			defer broker.Close()
			client := brokerclient.Local(broker)
			ctx, stop := context.WithCancel(b.Context())
			var relays sync.WaitGroup
			defer relays.Wait()
			defer stop()
			for i := range consoleRelays {
				load(b, client, i)
			}
			for i := range consoleRelays {
				relays.Go(func() { keepReporting(ctx, client, i) })
			}
			time.Sleep(2 * heartbeat.Interval)
			benchmarkRequests(b, client)
		})
	}
}

func benchmarkRequests(b *testing.B, client *brokerclient.Client) {
	middle := base64.RawURLEncoding.EncodeToString([]byte("match-050000"))
	for _, request := range []struct {
		name, path string
		rows       int
	}{
		{"first page", "/v1/admin/matches", defaultPage},
		{"middle page", "/v1/admin/matches?after=" + middle, defaultPage},
		{"search by name", "/v1/admin/matches?prefix=match-07777", 10},
		{"search by player", "/v1/admin/players/alice/matches", 1},
		{"relays", "/v1/relays", consoleRelays},
	} {
		b.Run(request.name, func(b *testing.B) {
			for b.Loop() {
				var reply struct {
					searchResult
					Relays []api.RelayStatus
				}
				err := client.Do(b.Context(), "GET", request.path, adminToken, nil, &reply)
				if rows := len(reply.Matches) + len(reply.Relays); err != nil || rows != request.rows || reply.Unanswered > 0 {
					b.Fatalf("got %d rows, %d relays unanswered, and %v", rows, reply.Unanswered, err)
				}
			}
		})
	}
}

func benchmarkReport(relay int) heartbeat.Report {
	id := fmt.Sprint("relay ", relay)
	r := report(id, id, fmt.Sprint("region ", relay%10))
	r.Usage = api.RelayUsage{At: time.Now(), BytesIn: 1 << 40, BytesOut: 1 << 42, Drops: map[string]uint64{"stale": 1, "backlog": 2}}
	return r
}

// load deals the names out in turn, so that each row of a page is on another relay.
func load(b *testing.B, client *brokerclient.Client, relay int) {
	r := benchmarkReport(relay)
	for i := relay; i < consoleMatches; i += consoleRelays {
		r.Matches = append(r.Matches, occupied("chess", fmt.Sprintf("match-%06d", i)))
	}
	if err := client.Do(b.Context(), "POST", heartbeat.Path, heartbeat.Credential(relaySecret), r, nil); err != nil {
		b.Fatal(err)
	}
}

// keepReporting answers searches as a relay does. The first relay has the player.
func keepReporting(ctx context.Context, client *brokerclient.Client, relay int) {
	time.Sleep(heartbeat.Interval * time.Duration(relay) / consoleRelays)
	for r := benchmarkReport(relay); ctx.Err() == nil; {
		var reply heartbeat.Reply
		_ = client.Do(ctx, "POST", heartbeat.Path, heartbeat.Credential(relaySecret), r, &reply) // a failure shows as missing rows
		r.Findings = nil
		for _, order := range reply.Orders {
			finding := heartbeat.Finding{Serial: order.Serial}
			if relay == 0 {
				finding.Matches = []heartbeat.Match{occupied("chess", "match-000000")}
			}
			r.Obeyed, r.Findings = order.Serial, append(r.Findings, finding)
		}
		if r.Findings == nil {
			time.Sleep(heartbeat.Interval)
		}
	}
}
