package relay

import (
	"context"
	"crypto/ed25519"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/culvert/culvert/broker"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/control/token"
	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/sdk/gameserver"
)

func TestTicketsPinsFollowARotation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		network, quiet := simnet.New(1), slog.New(slog.DiscardHandler)
		defer network.Close()
		host := network.Host("10.0.0.1")
		b, err := broker.New(broker.Config{
			Bind: "10.0.0.1", SigningKeys: []ed25519.PrivateKey{token.GenerateKey()}, RelaySecrets: []string{"secret"},
			APIKeys: []broker.APIKey{{App: "a", Key: "key"}}, SoleRelay: true, Network: host, Logger: quiet,
		})
		must(err)
		r, err := New(Config{Bind: "10.0.0.1", LocalBroker: b, RelaySecret: "secret", Network: host, Logger: quiet})
		must(err)
		// Days of heartbeats take too long even on the fake clock, so the pins get a clock that can jump.
		var skipped atomic.Int64
		own, err := trust.NewRotating(func() time.Time { return time.Now().Add(time.Duration(skipped.Load())) })
		must(err)
		r.pipes.hashes = own.Hashes

		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		defer running.Wait()
		defer stop()
		running.Go(func() { must(b.Run(ctx)) })
		running.Go(func() { must(r.Run(ctx)) })
		<-r.Registered()
		game, err := gameserver.NewClient(gameserver.Config{BrokerURL: b.URL(), BrokerPin: b.Pin(), APIKey: "key", Network: host})
		must(err)
		defer game.Close()
		pins := func() []string {
			ticket, err := game.Ticket(ctx, "match", gameserver.Member{Player: "alice", Pipe: "voice"})
			must(err)
			return ticket.Relay.CertificateHashes
		}

		before := pins()
		skipped.Store(int64(5 * 24 * time.Hour))
		time.Sleep(2 * heartbeat.Interval)
		if after := pins(); !slices.Equal(after, own.Hashes()) || after[0] != before[1] {
			t.Fatalf("tickets pinned %v and now pin %v, want %v", before, after, own.Hashes())
		}
	})
}
