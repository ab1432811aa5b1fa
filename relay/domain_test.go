package relay

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/culvert/culvert/broker"
	"github.com/culvert/culvert/internal/control/domain/domaintest"
	"github.com/culvert/culvert/internal/control/token"
	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
)

// domainRig is a broker and a relay that share a port, and have no certificate until arrive is called.
type domainRig struct {
	*testing.T
	game   *gameserver.Client
	player sdk.Config
	arrive func()
}

func newDomainRig(t *testing.T, config Config) *domainRig {
	rig, quiet := &domainRig{T: t}, slog.New(slog.DiscardHandler)
	b, err := broker.New(broker.Config{
		Bind: config.Bind, SigningKeys: []ed25519.PrivateKey{token.GenerateKey()}, RelaySecrets: []string{"secret"},
		APIKeys: []broker.APIKey{{App: "a", Key: "key"}}, SoleRelay: true, Network: config.Network, Logger: quiet,
	})
	rig.must(err)
	config.LocalBroker, rig.player.RootCAs, rig.arrive = domaintest.Certify(t, b)
	config.RelaySecret, config.Logger = "secret", quiet
	r, err := New(config)
	rig.must(err)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	for _, run := range []func(context.Context) error{b.Run, r.Run} {
		running.Go(func() { _ = run(t.Context()) }) // a failure shows in the joins
	}
	<-r.Registered()
	rig.game, err = gameserver.NewClient(gameserver.Config{BrokerURL: b.URL(), BrokerPin: b.Pin(), APIKey: "key", Network: config.Network})
	rig.must(err)
	t.Cleanup(func() { _ = rig.game.Close() })
	return rig
}

func (r *domainRig) must(err error) {
	if r.Helper(); err != nil {
		r.Fatal(err)
	}
}

func (r *domainRig) ticket(player string) sdk.Ticket {
	r.Helper()
	ticket, err := r.game.Ticket(r.Context(), "match", gameserver.Member{Player: player, Pipe: "voice"})
	r.must(err)
	return ticket
}

func (r *domainRig) join(ticket sdk.Ticket, via transport.Transport) {
	r.Helper()
	config := r.player
	config.Transports, config.RelayOnly = []transport.Transport{via}, true
	client := sdk.NewClient(config)
	defer client.Close()
	if _, err := client.Join(r.Context(), ticket); err != nil {
		r.Errorf("%s: %v", via.Name(), err)
	}
}

// The simulated network has no names, so this needs real sockets.
func TestATicketThatNamesTheDomainOutlastsTheFirstCertificate(t *testing.T) {
	rig := newDomainRig(t, Config{Bind: "127.0.0.1", PublicHost: "localhost"})
	unused := map[transport.Transport]sdk.Ticket{}
	for _, via := range []transport.Transport{transport.QUIC{}, transport.WebSocket{}, transport.WebTransport{}} {
		rig.join(rig.ticket("early "+via.Name()), via)
		unused[via] = rig.ticket("late " + via.Name())
	}
	rig.arrive()
	for via, ticket := range unused {
		rig.join(ticket, via)
	}
}

func TestAPIConnectionsOnThePipePortLeaveRoomForPlayers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := simnet.New(1)
		t.Cleanup(network.Close)
		office := network.Host("192.0.2.2")
		rig := newDomainRig(t, Config{
			Bind: "192.0.2.1", PipePort: 443, Network: network.Host("192.0.2.1"),
			Limits: Limits{MaxHandshakesPerAddress: 2}, HTTPLimits: transport.HTTPLimits{MaxConnectionsPerAddress: 4},
		})
		keepAlive := func() string {
			time.Sleep(time.Second) // within the rate of handshakes
			socket, err := office.Dial(t.Context(), "192.0.2.1:443")
			rig.must(err)
			t.Cleanup(func() { _ = socket.Close() })
			conn := tls.Client(socket, &tls.Config{InsecureSkipVerify: true})
			_, err = io.WriteString(conn, "GET /v1/regions HTTP/1.1\r\nHost: x\r\n\r\n")
			rig.must(err)
			answer, err := http.ReadResponse(bufio.NewReader(conn), nil)
			rig.must(err)
			defer answer.Body.Close()
			body, err := io.ReadAll(answer.Body)
			rig.must(err)
			return answer.Status + " " + string(body)
		}
		for range 4 {
			if got := keepAlive(); !strings.HasPrefix(got, "200") {
				t.Fatal(got)
			}
		}
		if got := keepAlive(); !strings.HasPrefix(got, "429") || !strings.Contains(got, "--max-http-connections-per-address") {
			t.Errorf("one too many got %s", got)
		}
		rig.player.Network = office // for its sealed path
		rig.join(rig.ticket("alice"), transport.WebSocket{Network: office})
	})
}
