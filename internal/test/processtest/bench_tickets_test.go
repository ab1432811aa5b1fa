package processtest

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/test/redistest"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
)

// BenchmarkTickets asks a broker for one new match after another, while 50 members a second join and leave. One with
// webhooks and one without take short turns, because a virtual machine's speed changes within seconds.
func BenchmarkTickets(b *testing.B) {
	const turns = 12
	for _, store := range []string{"memory", "disk", "redis"} {
		b.Run(store, func(b *testing.B) {
			e := startEndpoint(b)
			without, with := startTicketLoad(b, store), startTicketLoad(b, store, "CULVERT_WEBHOOKS=game:"+e.URL)
			for range turns {
				without.takeTurn()
				with.takeTurn()
			}
			if events, _ := e.counts(); events == 0 {
				b.Error("no webhook came")
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(without.perSecond(), "tickets/s")
			b.ReportMetric(with.perSecond()/without.perSecond(), "with-webhooks")
		})
	}
}

type ticketLoad struct {
	*testing.B
	game           *gameserver.Client
	players        *sdk.Client
	serial, issued atomic.Int64
	counted        int64
	elapsed        time.Duration
}

func startTicketLoad(b *testing.B, store string, env ...string) *ticketLoad {
	shell := withSecrets.With("CULVERT_BIND=127.0.0.1", "CULVERT_SIGNING_KEY="+bare.Run(b, "keygen").ExpectSuccess()).With(env...)
	command := []string{"broker"}
	switch store {
	case "redis":
		shell = shell.With("CULVERT_REDIS=" + redistest.Start(b, redistest.Options{}).URL())
	case "disk":
		command = []string{"serve", "--pipe-port=0", "--data-dir", b.TempDir()}
	}
	url := brokerURL(startServer(b, shell, append(command, "--broker-port=0",
		"--max-app-requests-per-second=9999999", "--max-app-matches-per-second=9999999")...))
	if store != "disk" {
		startServer(b, shell, "relay", "--pipe-port=0", "--broker", url)
	}
	game, err := gameserver.NewClient(gameserver.Config{BrokerURL: url, APIKey: apiKey})
	if err != nil {
		b.Fatal(err)
	}
	l := &ticketLoad{B: b, game: game, players: sdk.NewClient(sdk.Config{})}
	b.Cleanup(func() { _, _ = l.players.Close(), game.Close() })
	if _, err := l.ask(b.Context()); err != nil { // it waits until the store is rebuilt
		b.Fatal(err)
	}
	return l
}

func (l *ticketLoad) ask(ctx context.Context) (api.Ticket, error) {
	return l.game.Ticket(ctx, fmt.Sprint(l.serial.Add(1)), api.Member{Player: "alice", Pipe: "p"})
}

// takeTurn warms up for over a heartbeat. By then the other broker's events have gone, and this one's are flowing.
func (l *ticketLoad) takeTurn() {
	const callers, warmUp, length = 8, 1200 * time.Millisecond, 2200 * time.Millisecond
	began := time.Now()
	var asking, playing sync.WaitGroup
	playing.Go(func() {
		for tick := time.Tick(20 * time.Millisecond); time.Since(began) < length; <-tick {
			playing.Go(l.dropIn)
		}
	})
	for range callers {
		asking.Go(func() {
			for ; time.Since(began) < length; l.issued.Add(1) {
				if _, err := l.ask(l.Context()); err != nil {
					l.Error(err)
					return
				}
			}
		})
	}
	time.Sleep(warmUp)
	l.issued.Store(0)
	asking.Wait()
	l.counted, l.elapsed = l.counted+l.issued.Load(), l.elapsed+time.Since(began)-warmUp
	playing.Wait()
}

func (l *ticketLoad) dropIn() {
	ticket, err := l.ask(l.Context())
	if err == nil {
		err = dropIn(l.Context(), l.players, ticket, 100)
	}
	if err != nil {
		l.Error(err)
	}
}

func (l *ticketLoad) perSecond() float64 { return float64(l.counted) / l.elapsed.Seconds() }
