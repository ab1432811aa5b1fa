package systemtest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gorilla/websocket"

	"github.com/culvert/culvert/internal/engine/link"
	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/relay"
	"github.com/culvert/culvert/relay/blitz"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
	"github.com/culvert/culvert/sdk/room"
)

// visit joins from a machine, says something, and returns the way to leave. Unlike the world's players, it leaves
// nothing with the test, whose heap is the relay's too.
type visit func(machine *simnet.Host, name string) (leave func() error)

func (w *world) visitPipe(via string) visit {
	return func(machine *simnet.Host, name string) func() error {
		tickets, err := w.game.Tickets(w.Context(), gameserver.Request{
			Match: "match", TTLSeconds: 10, Members: []gameserver.Member{{Player: name, Pipe: via}},
		})
		w.must(err)
		client := sdk.NewClient(sdk.Config{Network: machine, Transports: []transport.Transport{clientTransport(machine, via)}})
		joined, err := client.Join(w.Context(), tickets[0])
		w.must(err)
		w.must(joined.Broadcast([]byte("hello"), pipe.Reliable))
		return func() error {
			if err := client.Close(); !errors.Is(err, context.DeadlineExceeded) { // those who have crashed confirm nothing
				return err
			}
			return nil
		}
	}
}

func (w *world) visitRoom(code string) visit {
	return func(machine *simnet.Host, _ string) func() error {
		joined, err := room.Join(w.Context(), (&player{host: machine}).roomConfig(), code)
		w.must(err)
		w.must(joined.SendToHost([]byte("hello"), pipe.Reliable))
		return joined.Close
	}
}

func (w *world) visitWebRoom(code string) visit {
	return func(machine *simnet.Host, _ string) func() error {
		dialer := websocket.Dialer{
			NetDialContext: func(ctx context.Context, _, address string) (net.Conn, error) { return machine.Dial(ctx, address) },
		}
		ws, _, err := dialer.Dial(w.relay.RoomWebURL(), nil) //nolint:bodyclose // it is in memory
		w.must(err)
		p := (&page{player: &player{w: w}, ws: ws}).giveKey().askToJoin(code)
		for answer := []byte(nil); blitz.TypeOf(answer) != blitz.TypeJoinSuccess; w.must(err) {
			_, answer, err = ws.ReadMessage()
		}
		p.send(blitz.ClientData{Payload: []byte("hello")})
		return func() error {
			defer func() { _ = ws.Close() }()
			return ws.WriteMessage(websocket.CloseMessage, nil)
		}
	}
}

// holdings is what a relay must give back when its players have gone.
type holdings struct{ goroutines, sockets, connections, series int }

func (w *world) holdings(monitor http.Handler) holdings {
	scrape := httptest.NewRecorder()
	monitor.ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	stats := w.net.Host(relayIP).Stats()
	return holdings{
		runtime.NumGoroutine(), stats.UDPSockets + stats.TCPConnections, w.relay.Connections(),
		strings.Count(scrape.Body.String(), "\nculvert_"),
	}
}

// The pipes and the room stay open throughout, so nothing is freed merely because they end.
func TestJoinsAndLeavesLeaveNothingBehind(t *testing.T) {
	const perWave, warmUp = 50, 1
	// A rare reason may get its first series late, and goroutines are counted in the whole process. One that is left
	// by each abrupt leave of a single kind would still be well over this.
	const slack = 5
	waves, heapSlack := 20_000/perWave, 3<<20 // bounded tables take 2.5 MB to fill: the resident's memory of who has left, and the broker's totals
	if e2e.Racing() {
		waves, heapSlack = 4, 512<<10
	}
	emptyWorld(t, func(w *world) {
		w.startBroker()
		config := w.webRelayConfig(relay.RoomLimits{})
		config.Transports = nil
		w.startRelay(config)
		monitor, host, resident := w.relay.Monitor(), w.player("host", "").hostRoom(perWave), w.player("resident", "websocket")
		w.spawn(func(ctx context.Context) {
			for range host.Events(ctx) {
			}
		})
		visits := []visit{w.visitRoom(host.Code()), w.visitWebRoom(host.Code())}
		for _, via := range []string{"quic", "websocket", webTransport} {
			visits = append(visits, w.visitPipe(via))
			seat := resident.join(via)
			w.spawn(func(ctx context.Context) {
				for range seat.Events(ctx) {
				}
			})
		}
		var machines []*simnet.Host
		for range perWave {
			machines = append(machines, w.net.Host(w.nextIP()))
		}

		churn := func(first, count int) {
			for wave := first; wave < first+count; wave++ {
				var visiting sync.WaitGroup
				for i, machine := range machines {
					visiting.Go(func() {
						machine.SetLink(nearby, nearby)
						leave := visits[i%len(visits)](machine, fmt.Sprint(wave, "-", i))
						time.Sleep(time.Second)
						if i%2 == 0 {
							w.must(leave())
							return
						}
						machine.Crash() // TCP is reset, and UDP goes silent
						machine.SetLink(simnet.Link{Down: true}, simnet.Link{})
						_ = leave() // frees the player's side, and reaches nobody
					})
				}
				time.Sleep(time.Second / 2)
				if during := w.holdings(monitor); during.connections < perWave {
					w.Errorf("only %d are connected in a wave", during.connections)
				}
				visiting.Wait()
				time.Sleep(link.Timeout / 2)
			}
			time.Sleep(2 * time.Minute) // past every timeout, and the life of an idle HTTP connection
			synctest.Wait()
		}
		churn(0, warmUp) // pools fill, and each counter gets its series
		before, heap := w.holdings(monitor), heapInUse()
		churn(warmUp, waves)
		after, grown := w.holdings(monitor), heapInUse()-heap
		w.Logf("after %d visits the heap has grown by %d bytes, and the relay holds %+v", waves*perWave, grown, after)
		if grown > heapSlack || after.sockets > before.sockets || after.connections != before.connections ||
			after.goroutines > before.goroutines+slack || after.series > before.series+slack {
			w.Fatalf("it held %+v before", before)
		}
	})
}
