package litenet

import (
	"bytes"
	"context"
	"errors"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/culvert/culvert/internal/net/network"
	"github.com/culvert/culvert/internal/net/udp"
	"github.com/culvert/culvert/internal/test/simnet"
)

// funcSession calls a function for each message, and notes why it was closed.
type funcSession struct {
	message func(Mode, []byte)
	reason  Reason
}

func (s *funcSession) Message(_ time.Time, mode Mode, message []byte) { s.message(mode, message) }
func (s *funcSession) Drained(time.Time)                              {}
func (s *funcSession) Closed(_ time.Time, reason Reason, _ []byte)    { s.reason = reason }

// startHub runs a server that passes every message to every peer, whichever shard it is on.
func startHub(t testing.TB, network network.Network, address string) (server *Server, stop func()) {
	var mu sync.Mutex
	var peers []*Peer
	broadcast := func(mode Mode, message []byte) {
		mu.Lock()
		defer mu.Unlock()
		for _, p := range peers {
			_ = p.Send(mode, nil, message) // some have left
		}
	}
	sockets, err := udp.Listen(network, address, 4)
	if err != nil {
		t.Fatal(err)
	}
	server = newServer(withDefaults(ServerConfig{Network: network, Accept: func(_ time.Time, p *Peer) Session {
		mu.Lock()
		defer mu.Unlock()
		peers = append(peers, p)
		return &funcSession{message: broadcast}
	}}), sockets)
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error)
	go func() { result <- server.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-result; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return server, stop
}

func dialHub(t testing.TB, network network.Network, server *Server, session Session) *Client {
	config := DialConfig{Address: server.Addr().String(), Key: testKey, Network: network}
	client, err := Dial(t.Context(), config, func(*Peer) Session { return session })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		client.Close(nil)
		<-client.Done()
	})
	return client
}

func TestShardsForwardToEachOtherOverLoopback(t *testing.T) {
	const clients, each = 12, 30
	server, stop := startHub(t, nil, "127.0.0.1:0")
	var complete sync.WaitGroup
	var members []*Client
	var sessions []*funcSession
	message := func(sender, i int) []byte { return append([]byte{byte(sender)}, pattern(i, i*100)...) }
	for range clients {
		var next [clients]int
		session := &funcSession{message: func(_ Mode, got []byte) {
			if sender := int(got[0]); !bytes.Equal(got, message(sender, next[sender])) {
				t.Errorf("message %d from %d is wrong", next[sender], sender)
			}
			next[got[0]]++
			complete.Done()
		}}
		members, sessions = append(members, dialHub(t, nil, server, session)), append(sessions, session)
	}

	// One more connects, sends a jumbo datagram and vanishes, so that what is sent to it draws ICMP errors.
	ghost, err := net.Dial("udp", server.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	for _, datagram := range [][]byte{request(1), {4, 1, 0}, make([]byte, 9000)} {
		if _, err := ghost.Write(datagram); err != nil {
			t.Fatal(err)
		}
	}
	ghost.Close()

	complete.Add(clients * clients * each)
	for i := range each {
		for sender, member := range members {
			if err := member.Send(Reliable, nil, message(sender, i)); err != nil {
				t.Fatal(err)
			}
		}
	}
	complete.Wait()
	stop()
	for i, member := range members {
		if <-member.Done(); sessions[i].reason != ReasonRemote {
			t.Errorf("client %d closed with %s", i, sessions[i].reason)
		}
	}
	if server.peers() != 0 {
		t.Errorf("%d peers remain", server.peers())
	}
}

func TestTheDriverRunsOnASimulatedNetwork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := simnet.New(1)
		t.Cleanup(network.Close)
		player, link := network.Host("10.0.0.2"), simnet.Link{Delay: 10 * time.Millisecond}
		player.SetLink(link, link)
		server, _ := startHub(t, network.Host("10.0.0.1"), "10.0.0.1:7777")

		for want, config := range map[error]DialConfig{
			ErrRejected: {Address: "10.0.0.1:7777", Key: "wrong", Network: player},
			ErrNoAnswer: {Address: "10.0.0.1:7778", Key: testKey, Network: player},
		} {
			if _, err := Dial(t.Context(), config, nil); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		}
		ctx, cancel := context.WithTimeout(t.Context(), 700*time.Millisecond)
		defer cancel()
		_, err := Dial(ctx, DialConfig{Address: "10.0.0.1:7778", Network: player}, nil)
		if deadline, _ := ctx.Deadline(); !errors.Is(err, context.DeadlineExceeded) || !time.Now().Equal(deadline) {
			t.Errorf("an expired context gave %v at %v", err, time.Now())
		}

		echoes := make(chan string, 1)
		session := &funcSession{message: func(_ Mode, message []byte) { echoes <- string(message) }}
		client := dialHub(t, player, server, session)
		time.Sleep(time.Minute)
		player.Rebind()
		start := time.Now()
		if err := client.Send(Reliable, nil, []byte("moved")); err != nil {
			t.Fatal(err)
		}
		if got := <-echoes; got != "moved" || time.Since(start) > time.Second {
			t.Errorf("%q came back after %v", got, time.Since(start))
		}

		player.Crash()
		if <-client.Done(); session.reason != ReasonShutdown {
			t.Errorf("a dead socket closed with %s", session.reason)
		}
	})
}
