package processtest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/gorilla/websocket"
	"golang.org/x/sync/errgroup"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/relay/blitz"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
)

// cable is a network that allows one connection, which can be cut.
type cable struct {
	transport.Network
	once sync.Once
	conn net.Conn
}

func (c *cable) Dial(ctx context.Context, address string) (conn net.Conn, err error) {
	err = net.ErrClosed
	c.once.Do(func() {
		conn, err = c.Network.Dial(ctx, address)
		c.conn = conn
	})
	return conn, err
}

func visit(ctx context.Context, ticket sdk.Ticket, abrupt bool) error {
	network := &cable{Network: transport.System}
	client := sdk.NewClient(sdk.Config{Network: network, Transports: []transport.Transport{transport.WebSocket{Network: network}}})
	defer func() { _ = client.Close() }()
	if _, err := client.Join(ctx, ticket); err != nil || !abrupt {
		return err
	}
	return network.conn.Close()
}

const churnKey = "my-game"

// visitRoom hosts a room as a page does, and leaves.
func visitRoom(ctx context.Context, url string, abrupt bool) error {
	ws, _, err := new(websocket.Dialer).DialContext(ctx, url, nil) //nolint:bodyclose // it is in memory
	if err != nil {
		return err
	}
	defer func() { _ = ws.Close() }()
	register, err := blitz.HostRegister{MaximumClients: 1}.AppendBinary(nil)
	err = errors.Join(err,
		ws.WriteMessage(websocket.BinaryMessage, []byte(churnKey)), ws.WriteMessage(websocket.BinaryMessage, register))
	for answer := []byte(nil); err == nil && blitz.TypeOf(answer) != blitz.TypeRoomCreated; {
		_, answer, err = ws.ReadMessage()
	}
	if err != nil || abrupt {
		return err
	}
	return ws.WriteMessage(websocket.CloseMessage, nil)
}

// holdings is what a server must give back when its players have gone.
type holdings struct{ goroutines, descriptors, series int }

func (s scraped) holdings() holdings {
	gauge := func(name string) int {
		value, _ := strconv.Atoi(regexp.MustCompile(`\n` + name + ` (\d+)\n`).FindStringSubmatch(string(s))[1])
		return value
	}
	return holdings{gauge("go_goroutines"), gauge("process_open_fds"), strings.Count(string(s), "\nculvert_")}
}

// Only the kernel shows descriptors, and only TCP players hold one each. The system tests check the heap, and the
// transports whose vanished players take half a minute to time out.
func TestJoinsAndLeavesLeaveNoDescriptorsBehind(t *testing.T) {
	t.Parallel()
	const perMatch, atOnce = 100, 8
	// Idle HTTP connections come and go, and a reason may get its first series.
	const slack = 10
	matches := 200
	if e2e.Racing() {
		matches = 10
	}
	serve := startServer(t, withSecrets.With("BLITZ_RELAY_CONNECTION_KEY="+churnKey), "serve", "--bind=127.0.0.1",
		"--broker-port=0", "--pipe-port=0", "--port=0", "--web-port=0", "--disable-http", withMetrics,
		"--data-dir", t.TempDir(), "--log-level=warn")
	rooms := serve.Stdout.Field("Rooms for web")
	game, err := gameserver.NewClient(gameserver.Config{BrokerURL: brokerURL(serve), APIKey: apiKey})
	if err != nil {
		t.Fatal(err)
	}
	defer game.Close()

	before := scrapeMetrics(t, serve).holdings()
	for match := range matches {
		request := gameserver.Request{Match: fmt.Sprint("match", match)}
		for player := range perMatch / 2 {
			request.Members = append(request.Members, gameserver.Member{Player: fmt.Sprint(match, "-", player), Pipe: "chat"})
		}
		tickets, err := game.Tickets(t.Context(), request)
		if err != nil {
			t.Fatal(err)
		}
		var players errgroup.Group
		players.SetLimit(atOnce)
		for i, ticket := range tickets {
			players.Go(func() error { return visit(t.Context(), ticket, i%2 == 0) })
			players.Go(func() error { return visitRoom(t.Context(), rooms, i%2 == 0) })
			if i == len(tickets)/2 {
				scrapeMetrics(t, serve)
			}
		}
		if err := players.Wait(); err != nil {
			t.Fatal(err)
		}
		if match == 0 {
			if err := game.EndMatch(t.Context(), request.Match); err != nil { // which ends the relay's first open request
				t.Fatal(err)
			}
		}
		if match == 1 {
			before.series = scrapeMetrics(t, serve).holdings().series // a counter has none until it is first used
		}
	}
	eventually(t, func() error {
		after := scrapeMetrics(t, serve).holdings()
		if after.goroutines > before.goroutines+slack || after.descriptors > before.descriptors+slack || after.series > before.series+slack {
			return fmt.Errorf("the server held %+v at first, and holds %+v", before, after)
		}
		return nil
	})
}
