package relay_test

import (
	"context"
	"crypto/ed25519"
	"errors"
	"io"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/culvert/culvert/broker"
	"github.com/culvert/culvert/internal/control/brokerclient"
	"github.com/culvert/culvert/internal/control/token"
	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/relay"
	"github.com/culvert/culvert/sdk/gameserver"
)

var (
	quiet      = slog.New(slog.DiscardHandler)
	signingKey = token.GenerateKey()
)

// fleet is a broker and its relays on a simulated network.
type fleet struct {
	*testing.T
	network    *simnet.Network
	pin        string
	stopBroker func()
}

const brokerURL = "https://10.0.0.1:7700"

func withFleet(t *testing.T, test func(f *fleet)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fleet{T: t, network: simnet.New(1)}
		t.Cleanup(f.network.Close)
		f.startBroker()
		test(f)
	})
}

func (f *fleet) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fleet) start(run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- run(ctx) }()
	stop = sync.OnceFunc(func() { cancel(); f.must(<-done) })
	f.Cleanup(stop)
	return stop
}

func (f *fleet) startBroker() {
	b, err := broker.New(broker.Config{
		Port: 7700, SigningKeys: []ed25519.PrivateKey{signingKey}, APIKeys: []broker.APIKey{{App: "a", Key: "key"}},
		RelaySecrets: []string{"secret"}, Network: f.network.Host("10.0.0.1"), Logger: quiet,
	})
	f.must(err)
	f.pin, f.stopBroker = b.Pin(), f.start(b.Run)
}

func (f *fleet) config(ip string) relay.Config {
	return relay.Config{
		Bind: ip, BrokerURL: brokerURL, BrokerPin: f.pin, RelaySecret: "secret", Network: f.network.Host(ip), Logger: quiet,
	}
}

func (f *fleet) startRelay(config relay.Config) (stop func()) {
	r, err := relay.New(config)
	f.must(err)
	stop = f.start(r.Run)
	<-r.Registered()
	return stop
}

func (f *fleet) ticket() gameserver.Ticket {
	game, err := gameserver.NewClient(gameserver.Config{
		BrokerURL: brokerURL, BrokerPin: f.pin, APIKey: "key", Network: f.network.Host("10.0.0.1"),
	})
	f.must(err)
	defer game.Close()
	ticket, err := game.Ticket(f.Context(), "m", gameserver.Member{Player: "alice", Pipe: "voice"})
	f.must(err)
	return ticket
}

// join speaks just enough of the protocol to hold a pipe. The function it returns waits for a type of frame.
func (f *fleet) join(ticket gameserver.Ticket) (renewal string, await func(frame.Type) []byte) {
	tlsConfig, err := trust.RelayClient(ticket.Relay.CertificateHashes, nil)
	f.must(err)
	dialler := transport.WebSocket{Network: f.network.Host("10.0.1.1")}
	conn, err := dialler.Dial(f.Context(), ticket.Relay.Endpoints[1].URL, tlsConfig)
	f.must(err)
	hello := frame.Hello{MinVersion: 1, MaxVersion: 1}.Append(nil)
	join := frame.Join{Channel: 1, Window: frame.MinWindow, Nonce: frame.Nonce{1}, Token: ticket.Token}
	_, err = conn.Write(join.Append(hello))
	f.must(err)
	f.Cleanup(func() { _ = conn.Close() })
	var unread []byte
	await = func(want frame.Type) []byte {
		for {
			next, rest, err := frame.Next(unread)
			if errors.Is(err, io.ErrUnexpectedEOF) {
				chunk := make([]byte, 4096)
				n, err := conn.Read(chunk)
				f.must(err)
				unread = append(unread, chunk[:n]...)
				continue
			}
			f.must(err)
			if unread = rest; next.Type == want {
				return next.Body
			}
		}
	}
	joined, err := frame.ParseJoined(await(frame.TypeJoined))
	f.must(err)
	return joined.Renewal, await
}

func (f *fleet) renew(secret string) gameserver.Ticket {
	client, err := brokerclient.New(brokerclient.Config{URL: brokerURL, Pin: f.pin, Network: f.network.Host("10.0.1.1")})
	f.must(err)
	defer client.Close()
	ticket, err := client.Renew(f.Context(), secret, "")
	f.must(err)
	return ticket
}

func TestShutdownSendsPlayersToAnotherRelay(t *testing.T) {
	withFleet(t, func(f *fleet) {
		stop := f.startRelay(f.config("10.0.0.2"))
		renewal, await := f.join(f.ticket())
		f.startRelay(f.config("10.0.0.3"))
		stop()
		closed, err := frame.ParseClose(await(frame.TypeClose))
		if err != nil || closed.Cause.Reason != pipe.ErrShutdown {
			f.Errorf("got %v, %v", closed.Cause, err)
		}
		f.join(f.renew(renewal))
	})
}

func TestRestartedBrokerLearnsTheMatch(t *testing.T) {
	withFleet(t, func(f *fleet) {
		f.startRelay(f.config("10.0.0.2"))
		first := f.ticket()
		renewal, _ := f.join(first)
		time.Sleep(2 * time.Second)
		f.stopBroker()
		f.startBroker()
		f.startRelay(f.config("10.0.0.3"))
		if got := f.renew(renewal).Relay; got.Run != first.Relay.Run {
			f.Errorf("renewed onto %s", got.ID)
		}
	})
}

func TestRelayThatWasCutOffGivesUpItsMatch(t *testing.T) {
	withFleet(t, func(f *fleet) {
		// Heartbeats leave by a host of their own, whose link can be cut while players still get through.
		config, uplink := f.config("10.0.0.2"), f.network.Host("10.0.0.9")
		config.Transports = []transport.Transport{
			transport.QUIC{Network: config.Network}, transport.WebSocket{Network: config.Network},
		}
		config.Network, config.Bind, config.PublicHost, config.PipePort = uplink, "", "10.0.0.2", 7772
		f.startRelay(config)
		_, await := f.join(f.ticket())
		f.startRelay(f.config("10.0.0.3"))
		time.Sleep(1500 * time.Millisecond)
		uplink.SetLink(simnet.Link{Down: true}, simnet.Link{Down: true})
		time.Sleep(3500 * time.Millisecond)
		if id := f.ticket().Relay.ID; !strings.HasPrefix(id, "10.0.0.3:") {
			f.Fatalf("the match is on %s", id)
		}
		uplink.SetLink(simnet.Link{}, simnet.Link{})
		ended, err := frame.ParseEnded(await(frame.TypeEnded))
		if err != nil || ended.Cause.Reason != pipe.ErrMoved || !ended.Cause.Temporary {
			f.Errorf("got %+v, %v", ended.Cause, err)
		}
	})
}

func TestMisconfiguredRelayStopsAndSaysWhy(t *testing.T) {
	withFleet(t, func(f *fleet) {
		for says, change := range map[string]func(*relay.Config){
			"relay secret is wrong": func(c *relay.Config) { c.RelaySecret = "wrong" },
			"no relay secret":       func(c *relay.Config) { c.RelaySecret = "" },
			"pin_mismatch":          func(c *relay.Config) { c.BrokerPin = strings.Repeat("0", 64) },
			"--broker-pin":          func(c *relay.Config) { c.BrokerPin = "" },
			"in the clear":          func(c *relay.Config) { c.BrokerURL, c.BrokerPin = "http://10.0.0.1:7700", "" },
			"public host":           func(c *relay.Config) { c.PublicHost = "0.0.0.0" },
		} {
			config := f.config("10.0.0.2")
			change(&config)
			r, err := relay.New(config)
			if err == nil {
				ctx, cancel := context.WithTimeout(f.Context(), time.Minute)
				err = r.Run(ctx)
				cancel()
			}
			if err == nil || !strings.Contains(err.Error(), says) {
				f.Errorf("got %v, want %q", err, says)
			}
		}
	})
}
