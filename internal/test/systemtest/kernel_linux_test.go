package systemtest

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"net"
	"net/http"
	"sync"
	"testing"

	"github.com/culvert/culvert/broker"
	"github.com/culvert/culvert/internal/control/brokerclient"
	"github.com/culvert/culvert/internal/control/token"
	"github.com/culvert/culvert/internal/test/testneed"
	"github.com/culvert/culvert/internal/test/testserver"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/relay"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
	"github.com/culvert/culvert/sdk/room"
)

// These tests use real sockets and the real clock, for what only the kernel shows.

func realWorld(t *testing.T, bind string) *world {
	w, rooms := &world{T: t}, roomConfig()
	rooms.Port, rooms.HTTPPort, rooms.ClientDetails = 0, 0, "IpAddresses"
	rooms.Web = true
	server, err := testserver.New(
		broker.Config{
			Bind: "127.0.0.1", Logger: quiet, APIKeys: []broker.APIKey{{App: "first", Key: apiKey}},
			SigningKeys: []ed25519.PrivateKey{token.GenerateKey()},
		},
		relay.Config{Bind: bind, PublicHost: "127.0.0.1", Logger: quiet, Rooms: rooms},
	)
	w.must(err)
	w.spawn(func(ctx context.Context) { w.must(server.Run(ctx)) })
	w.relay = server.Relay
	w.game, err = gameserver.NewClient(gameserver.Config{BrokerURL: server.Broker.URL(), APIKey: apiKey})
	w.must(err)
	w.Cleanup(func() { _ = w.game.Close() })
	return w
}

// connectedSockets opens UDP sockets that hear only the address they dial, as a NAT or a game's socket may.
type connectedSockets struct {
	transport.Network
	remote string
	opened chan net.Conn
}

type connectedSocket struct{ net.PacketConn }

func (s connectedSocket) WriteTo(p []byte, _ net.Addr) (int, error) {
	return s.PacketConn.(net.Conn).Write(p)
}

func (n connectedSockets) ListenPacket(string) (net.PacketConn, error) {
	socket, err := net.Dial("udp", n.remote)
	if err != nil {
		return nil, err
	}
	n.opened <- socket
	return connectedSocket{socket.(net.PacketConn)}, nil
}

func dialling(host, address string) connectedSockets {
	_, port, _ := net.SplitHostPort(address)
	return connectedSockets{transport.System, net.JoinHostPort(host, port), make(chan net.Conn, 16)}
}

// inRoomVia hosts a room if the code is empty. It also returns the socket.
func (w *world) inRoomVia(host, code string) (*occupant, net.Conn) {
	w.Helper()
	network, p := dialling(host, w.relay.RoomAddress()), &player{w: w, name: host}
	config := room.Config{Address: network.remote, Key: connectionKey, Network: network}
	if code == "" {
		return p.occupy(room.Host(w.Context(), config, 300)), <-network.opened
	}
	return p.occupy(room.Join(w.Context(), config, code)), <-network.opened
}

func (w *world) inPipeVia(host, name string) (*member, net.Conn) {
	w.Helper()
	ticket := w.ticket(name, "voice")
	network := dialling(host, ticket.Relay.ID)
	ticket.Relay.Endpoints = []transport.Endpoint{{Transport: "quic", URL: "quic://" + network.remote}}
	p := &player{w: w, name: name, client: sdk.NewClient(sdk.Config{Network: network})}
	w.Cleanup(func() { _ = p.client.Close() }) // some have had their sockets taken
	return p.joinWith(ticket), <-network.opened
}

func (w *world) inPipeOverWebSocket(host, name string) *member {
	w.Helper()
	ticket := w.ticket(name, "voice")
	url := "wss://" + dialling(host, ticket.Relay.ID).remote + "/v1/pipes"
	ticket.Relay.Endpoints = []transport.Endpoint{{Transport: "websocket", URL: url}}
	p := &player{w: w, name: name, client: sdk.NewClient(sdk.Config{})}
	w.Cleanup(func() { _ = p.client.Close() })
	return p.joinWith(ticket)
}

func TestWildcardAnswersFromEachAddressDialled(t *testing.T) {
	testneed.OwnNetwork(t, func() {
		w := realWorld(t, "")
		host, _ := w.inRoomVia("127.0.0.2", "")
		alice, _ := w.inPipeVia("127.0.0.2", "alice")
		for i, address := range []string{"127.0.0.1", "127.0.0.3", "::1", "::ffff:127.0.0.1"} {
			client, _ := w.inRoomVia(address, host.Code())
			host.expect(room.EventConnected, int32(i+1))
			w.must(host.Send(int32(i+1), numbered(0, 16), pipe.Reliable))
			client.expectNumbers(0, 1)

			other, _ := w.inPipeVia(address, address)
			alice.expect(sdk.EventJoined, address)
			w.must(alice.Send([]byte("hello"), pipe.Reliable, address))
			other.skipTo(sdk.EventMessage)

			overTCP := w.inPipeOverWebSocket(address, "tcp "+address)
			alice.expect(sdk.EventJoined, overTCP.name)
			w.must(alice.Send([]byte("hello"), pipe.Reliable, overTCP.name))
			overTCP.skipTo(sdk.EventMessage)
		}

		operator, err := brokerclient.New(brokerclient.Config{URL: w.relay.RoomAPIURL()})
		w.must(err)
		defer operator.Close()
		var clients []struct{ IPAddress string }
		w.must(operator.Do(w.Context(), http.MethodGet, "/rooms/"+host.Code()+"/clients", adminToken, nil, &clients))
		if got, want := fmt.Sprint(clients), "[{127.0.0.1} {127.0.0.1} {::1} {127.0.0.1}]"; got != want {
			t.Fatalf("the clients are listed as %s, want %s", got, want)
		}
	})
}

func TestVanishedClientsAndAnOversizedDatagram(t *testing.T) {
	// Unanswered packets go on to the ports that are given up, which must not be another program's.
	testneed.OwnNetwork(t, func() {
		w := realWorld(t, "127.0.0.1")
		host, hostSocket := w.inRoomVia("127.0.0.1", "")
		client, _ := w.inRoomVia("127.0.0.1", host.Code())
		alice, aliceSocket := w.inPipeVia("127.0.0.1", "alice")
		bob, _ := w.inPipeVia("127.0.0.1", "bob")
		var sockets []net.Conn
		for n := range 200 {
			_, socket := w.inRoomVia("127.0.0.1", host.Code())
			if sockets = append(sockets, socket); n%10 == 0 {
				_, socket = w.inPipeVia("127.0.0.1", fmt.Sprint(n))
				sockets = append(sockets, socket)
			}
		}

		var vanishing sync.WaitGroup
		defer vanishing.Wait()
		for n := range 100 {
			if n == 10 {
				vanishing.Go(func() {
					for _, socket := range sockets {
						_ = socket.Close()
					}
					_, _ = hostSocket.Write(make([]byte, 9000))
					_, _ = aliceSocket.Write(make([]byte, 9000))
				})
			}
			// Each waits for the one before, so no buffer can overflow and only the relay could lose one.
			host.say(numbered(n, 100), pipe.Unreliable)
			w.must(alice.Broadcast(numbered(n, 100), pipe.Reliable))
			if inRoom, inPipe := client.expect(room.EventMessage, 0), bob.skipTo(sdk.EventMessage); numberOf(inRoom.Data) != n ||
				numberOf(inPipe.Data) != n {
				t.Fatalf("message %d was lost", n)
			}
		}
	})
}
