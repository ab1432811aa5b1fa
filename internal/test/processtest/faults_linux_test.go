package processtest

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/test/redistest"
	"github.com/culvert/culvert/internal/test/testneed"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
)

// line is a player's network, which can be reset or go dead.
type line struct {
	transport.Network
	dead    atomic.Bool
	mu      sync.Mutex
	sockets []io.Closer
}

func (l *line) note(socket io.Closer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sockets = append(l.sockets, socket)
}

func (l *line) reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, socket := range l.sockets {
		_ = socket.Close() // most are closed already
	}
}

func (l *line) await() {
	for l.dead.Load() {
		time.Sleep(10 * time.Millisecond)
	}
}

func (l *line) Dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := l.Network.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	l.note(conn)
	return lineConn{conn, l}, nil
}

func (l *line) ListenPacket(address string) (net.PacketConn, error) {
	socket, err := l.Network.ListenPacket(address)
	if err != nil {
		return nil, err
	}
	l.note(socket)
	return linePackets{socket, l}, nil
}

type lineConn struct {
	net.Conn
	*line
}

func (c lineConn) Read(p []byte) (int, error) {
	defer c.await()
	return c.Conn.Read(p)
}

func (c lineConn) Write(p []byte) (int, error) {
	c.await()
	return c.Conn.Write(p)
}

type linePackets struct {
	net.PacketConn
	*line
}

func (c linePackets) ReadFrom(p []byte) (int, net.Addr, error) {
	for {
		if n, from, err := c.PacketConn.ReadFrom(p); err != nil || !c.dead.Load() {
			return n, from, err
		}
	}
}

func (c linePackets) WriteTo(p []byte, to net.Addr) (int, error) {
	if c.dead.Load() {
		return len(p), nil
	}
	return c.PacketConn.WriteTo(p, to)
}

// counters are four members, half on each transport, who each send 200 numbered reliable messages a second.
type counters struct {
	t     *testing.T
	lines []*line
	pipes []*sdk.Pipe
	stop  func()

	mu      sync.Mutex
	sent    map[string]uint64
	heard   map[earshot]uint64
	heardAt map[earshot]time.Time
	longest time.Duration
	rejoins int
}

func startCounters(t *testing.T, ticket func(player string) api.Ticket) *counters {
	c := &counters{t: t, sent: map[string]uint64{}, heard: map[earshot]uint64{}, heardAt: map[earshot]time.Time{}}
	var sending, listening sync.WaitGroup
	for n, player := range []string{"alice", "bob", "carol", "dave"} {
		l := &line{Network: transport.System}
		via := []transport.Transport{transport.QUIC{Network: l}, transport.WebSocket{Network: l}}[n%2]
		client := sdk.NewClient(sdk.Config{Network: l, Transports: []transport.Transport{via}})
		t.Cleanup(func() {
			l.dead.Store(false)
			_ = client.Close() // its relay may have gone
		})
		p, err := client.Join(t.Context(), ticket(player))
		if err != nil {
			t.Fatal(err)
		}
		c.lines, c.pipes = append(c.lines, l), append(c.pipes, p)
	}
	ctx, cancel := context.WithCancel(t.Context())
	c.stop = func() {
		cancel()
		sending.Wait()
	}
	t.Cleanup(func() {
		c.stop()
		listening.Wait()
	})
	for _, p := range c.pipes {
		listening.Go(func() { c.listen(p) })
		sending.Go(func() { c.count(ctx, p) })
	}
	c.awaitAll()
	return c
}

func (c *counters) count(ctx context.Context, p *sdk.Pipe) {
	for tick, n := time.Tick(5*time.Millisecond), uint64(1); ctx.Err() == nil; n++ {
		if err := p.Broadcast(binary.BigEndian.AppendUint64(make([]byte, 92), n), pipe.Reliable); err != nil {
			c.t.Errorf("%s cannot send: %v", p.Self().Player, err)
			return
		}
		c.mu.Lock()
		c.sent[p.Self().Player] = n
		c.mu.Unlock()
		<-tick
	}
}

func (c *counters) listen(p *sdk.Pipe) {
	for event := range p.Events(c.t.Context()) {
		path := earshot{event.From, p.Self().Player}
		c.mu.Lock()
		switch event.Kind {
		case sdk.EventMessage:
			n := binary.BigEndian.Uint64(event.Data[92:])
			if n != c.heard[path]+1 {
				c.t.Errorf("%v: message %d came after %d", path, n, c.heard[path])
			} else if n > 1 {
				c.longest = max(c.longest, time.Since(c.heardAt[path]))
			}
			c.heard[path], c.heardAt[path] = n, time.Now()
		case sdk.EventRejoined:
			c.rejoins++
		case sdk.EventGap, sdk.EventLeft, sdk.EventClosed:
			c.t.Errorf("%s got %v from %q: %v", path.to, event.Kind, event.From, event.Err)
		}
		c.mu.Unlock()
	}
}

// awaitAll waits until all that has been sent so far has been heard.
func (c *counters) awaitAll() {
	c.t.Helper()
	time.Sleep(100 * time.Millisecond)
	c.mu.Lock()
	sent := maps.Clone(c.sent)
	c.mu.Unlock()
	eventually(c.t, func() error {
		c.mu.Lock()
		defer c.mu.Unlock()
		for from, n := range sent {
			for to := range sent {
				if heard := c.heard[earshot{from, to}]; from != to && heard < n {
					return fmt.Errorf("%s has %d of %s's %d", to, heard, from, n)
				}
			}
		}
		return nil
	})
}

func (c *counters) awaitRejoins(n int) {
	until(c.t, "the rejoins", func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.rejoins >= n
	})
}

func (c *counters) finish() {
	c.t.Helper()
	c.awaitAll()
	c.stop()
	for _, p := range c.pipes {
		if err := p.Flush(c.t.Context()); err != nil {
			c.t.Error(err)
		}
	}
	c.awaitAll()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.t.Logf("longest silence: %v", c.longest.Round(time.Millisecond))
}

// With -v and -parallel 1, this gives the silences in docs/performance.md.
func TestFaultsLoseNoReliableMessage(t *testing.T) {
	t.Parallel()
	type scene struct {
		*fleet
		*counters
		redis *redistest.Server
		relay fleetRelay
	}
	for name, fault := range map[string]func(s scene){
		"reset": func(s scene) {
			s.lines[0].reset()
			s.lines[1].reset()
			s.awaitRejoins(2)
		},
		"reset with Redis and the brokers dead": func(s scene) {
			s.redis.Stop()
			s.brokers[0].Kill()
			s.brokers[1].Kill()
			s.lines[0].reset()
			s.lines[1].reset()
			s.awaitRejoins(2)
		},
		"outage of 10 s": func(s scene) {
			for _, dead := range []bool{true, false} {
				s.lines[0].dead.Store(dead)
				if s.lines[1].dead.Store(dead); dead {
					time.Sleep(10 * time.Second)
				}
			}
		},
		"drain": func(s scene) {
			s.relay.Stop()
			s.awaitRejoins(4)
		},
		"killed relay": func(s scene) { s.relay.Kill() },
		"vanished relay": func(s scene) {
			s.relay.Signal(syscall.SIGSTOP)
			s.awaitRejoins(4)
			s.relay.Kill()
		},
		"second relay killed in the failover": func(s scene) {
			s.relay.Kill()
			s.awaitRejoins(1)
			s.relays[s.ticket("m", "nobody").Relay.ID].Kill()
		},
		"killed relay and broker": func(s scene) {
			s.brokers[0].Kill()
			s.relay.Kill()
		},
		"killed relay while Redis restarts": func(s scene) {
			s.redis.Client().Save(context.Background()) // as one with an append-only file has
			s.redis.Stop()
			s.relay.Kill()
			time.Sleep(2 * time.Second)
			s.redis.Restart()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, redis := startFleetOnRedis(t)
			c := startCounters(t, func(player string) api.Ticket { return f.ticket("m", player) })
			fault(scene{f, c, redis, f.relays[f.relayHolding("m", 4)]})
			c.finish()
		})
	}
	t.Run("killed serve", func(t *testing.T) {
		t.Parallel()
		shell := loopbackServe(t).With("CULVERT_API_KEYS="+apiKey,
			fmt.Sprint("CULVERT_PIPE_PORT=", testneed.Port(t)), fmt.Sprint("CULVERT_BROKER_PORT=", testneed.Port(t)))
		serve := startServer(t, shell, "serve")
		game := newGameServer(t, serve)
		c := startCounters(t, func(player string) api.Ticket {
			ticket, err := game.Ticket(t.Context(), "m", gameserver.Member{Player: player, Pipe: "game"})
			if err != nil {
				t.Fatal(err)
			}
			return ticket
		})
		serve.Kill()
		startServer(t, shell, "serve")
		c.finish()
	})
}
