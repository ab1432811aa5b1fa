package processtest

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/test/redistest"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
)

var fullOutage = flag.Bool("webhook-outage", false, "test webhooks with 1,000 members and an endpoint that is down for 30 s")

// endpoint checks each webhook with the Standard Webhooks project's library as well as with ours.
type endpoint struct {
	*httptest.Server
	down atomic.Bool

	mu      sync.Mutex
	seen    map[string]bool
	repeats int
	told    map[string]string // by match and player
}

func startEndpoint(t testing.TB) *endpoint {
	e := &endpoint{seen: map[string]bool{}, told: map[string]string{}}
	standard, err := standardwebhooks.NewWebhook(gameserver.WebhookSecret(apiKey))
	if err != nil {
		t.Fatal(err)
	}
	e.Server = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil || e.down.Load() {
			panic(http.ErrAbortHandler)
		}
		event, err := gameserver.VerifyWebhook(apiKey, r.Header, body)
		if err := errors.Join(err, standard.Verify(body, r.Header)); err != nil {
			t.Error(err)
		}
		e.add(event)
	}))
	t.Cleanup(e.Close)
	return e
}

func (e *endpoint) add(event api.Event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.seen[event.ID] {
		e.repeats++
		return
	}
	key := event.Data.Match + "/" + event.Data.Player
	if e.seen[event.ID], e.told[key] = true, e.told[key]+string(event.Type)+" "; event.Data.Totals != nil {
		e.told[key] += fmt.Sprint(event.Data.BytesSent)
	}
}

func (e *endpoint) counts() (events, repeats int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.seen), e.repeats
}

// dropIn joins, sends one message and leaves.
func dropIn(ctx context.Context, client *sdk.Client, ticket api.Ticket, size int) error {
	joined, err := client.Join(ctx, ticket)
	if err != nil {
		return err
	}
	return errors.Join(joined.Broadcast(make([]byte, size), pipe.Reliable), joined.Leave(ctx))
}

func TestWebhooksOutliveABrokerAndAnOutage(t *testing.T) {
	t.Parallel()
	const players = 10
	matches, outage := 4, time.Second
	if *fullOutage {
		matches, outage = 100, 30*time.Second
	}
	e := startEndpoint(t)
	f := startFleet(t, redistest.Start(t, redistest.Options{}).URL(), "CULVERT_WEBHOOKS=game:"+e.URL)
	client := sdk.NewClient(sdk.Config{})
	defer client.Close()
	f.ticket("0", "0")
	want, began := map[string]string{}, time.Now()
	e.down.Store(true)
	for m := range matches {
		time.Sleep(time.Until(began.Add(outage * time.Duration(m) / time.Duration(matches))))
		if m == matches/2 {
			f.brokers[0].Kill()
		}
		want[fmt.Sprint(m, "/")] = "match.started "
		var playing sync.WaitGroup
		for n := range players {
			size := 1 + m*players + n
			want[fmt.Sprint(m, "/", n)] = fmt.Sprint("member.joined member.left ", size)
			ticket := f.ticket(fmt.Sprint(m), fmt.Sprint(n))
			playing.Go(func() {
				if err := dropIn(t.Context(), client, ticket, size); err != nil {
					t.Error(err)
				}
			})
		}
		playing.Wait()
	}
	time.Sleep(time.Until(began.Add(outage)))
	e.down.Store(false)
	down, began := elapsed(began), time.Now()
	for events, _ := e.counts(); events < matches*(1+2*players) && time.Since(began) < 90*time.Second; events, _ = e.counts() {
		time.Sleep(20 * time.Millisecond)
	}
	events, repeats := e.counts()
	t.Logf("%d events and %d repeats came within %v of an outage of %v", events, repeats, elapsed(began), down)
	e.mu.Lock()
	defer e.mu.Unlock()
	for key, story := range want {
		if e.told[key] != story {
			t.Fatalf("%s: got %q, want %q", key, e.told[key], story)
		}
	}
}

func TestDevPrintsEvents(t *testing.T) {
	t.Parallel()
	dev, shell := startDev(t)
	meet(t, shell)
	dev.Stdout.Await(`member.joined {"app":`)
}
