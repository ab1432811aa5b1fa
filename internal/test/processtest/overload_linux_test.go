package processtest

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/relay/blitz"
	"github.com/culvert/culvert/sdk/gameserver"
)

const (
	siegeMemory = 512 << 20
	siegeTime   = 30 * time.Second
)

// BenchmarkOverload has a match play on a relay of 512 MiB while four kinds of abuse go on at once, in the match's own app.
func BenchmarkOverload(b *testing.B) { besiege(b, 1) }

// BenchmarkDoubleOverload has twice the floods and handshakes, which are what costs processor time.
func BenchmarkDoubleOverload(b *testing.B) { besiege(b, 2) }

func besiege(b *testing.B, scale int) {
	for _, via := range transports {
		b.Run(via, func(b *testing.B) {
			s := newSiege(b)
			s.stalledReaders()
			s.unfinishedMessages()
			s.unfinishedRoomMessages()
			s.floods(10 * scale)
			s.halfOpenHandshakes(50 * scale)
			match := s.shell.Start(b, "bench", "pipes", "--pipes=1", "--transport", via, "--warm-up=3s", "--duration", siegeTime.String())
			time.Sleep(3 * time.Second)
			defer e2e.StandBack()() // real abusers have machines of their own
			close(s.begun)
			report := match.ExpectSuccess()

			peak, running := s.relay.PeakMemory()
			if !running || peak > siegeMemory {
				b.Fatalf("the relay died, or its container would have killed it at %d MiB", peak>>20)
			}
			refusals := regexp.MustCompile(`limit_refusals_total.*} [1-9].*`).FindAllString(string(scrapeMetrics(b, s.relay)), -1)
			b.Logf("%s", strings.Join(refusals, " "))
			b.Logf("%s", strings.Join(strings.Fields(report), " "))
			b.ReportMetric(float64(peak>>20), "peak-MiB")
		})
	}
}

type siege struct {
	*testing.B
	relay     *e2e.Process
	shell     e2e.Shell
	game      *gameserver.Client
	begun     chan struct{}
	abusers   sync.WaitGroup
	addresses int
}

func newSiege(b *testing.B) *siege {
	s := &siege{B: b, begun: make(chan struct{})}
	b.Cleanup(s.abusers.Wait)
	// The memory limit is what a container of this size gives, and the limits by address bind loopback only if given.
	s.relay = startServer(b, withRooms.With(withSecrets.Env...).With(fmt.Sprint("GOMEMLIMIT=", siegeMemory*4/5)),
		"serve", "--broker-port=0", "--data-dir", b.TempDir(), "--log-level=warn", withMetrics,
		"--max-handshakes-per-address=256", "--max-connections-per-address=1000")
	s.shell = bare.With("CULVERT_BROKER="+brokerURL(s.relay), "CULVERT_API_KEY="+apiKey)
	var err error
	s.game, err = gameserver.NewClient(gameserver.Config{BrokerURL: brokerURL(s.relay), APIKey: apiKey})
	s.must(err)
	b.Cleanup(func() { _ = s.game.Close() })
	return s
}

func (s *siege) must(err error) {
	if s.Helper(); err != nil {
		s.Fatal(err)
	}
}

// abuse calls a function again and again, from the start of the siege to its end.
func (s *siege) abuse(pause time.Duration, do func(ctx context.Context)) {
	ctx := s.Context()
	s.abusers.Go(func() {
		select {
		case <-s.begun:
		case <-ctx.Done():
		}
		for ; ctx.Err() == nil; _ = wait.Sleep(ctx, pause) {
			do(ctx)
		}
	})
}

// home is a loopback address of one abuser's own.
type home struct {
	transport.Network
	ip net.IP
}

func (s *siege) newHome() home {
	s.addresses++
	return home{transport.System, net.IPv4(127, 1, byte(s.addresses>>8), byte(s.addresses))}
}

func (h home) Dial(ctx context.Context, address string) (net.Conn, error) {
	return (&net.Dialer{LocalAddr: &net.TCPAddr{IP: h.ip}}).DialContext(ctx, "tcp", address)
}

func (h home) ListenPacket(string) (net.PacketConn, error) {
	return net.ListenUDP("udp", &net.UDPAddr{IP: h.ip})
}

// abuser speaks frames itself, on pipes numbered from 1. It gives no credit, and answers nothing.
type abuser struct {
	transport transport.Transport
	tickets   []api.Ticket
	conn      transport.Conn
}

func (s *siege) newAbuser(via, match, player string, pipes, bytesPerSecond int) *abuser {
	request := gameserver.Request{Match: match}
	for n := range pipes {
		request.Members = append(request.Members, gameserver.Member{Player: player, Pipe: fmt.Sprint(n), BytesPerSecond: bytesPerSecond})
	}
	tickets, err := s.game.Tickets(s.Context(), request)
	s.must(err)
	a := &abuser{transport: transport.WebSocket{Network: s.newHome()}, tickets: tickets}
	if via == "quic" {
		a.transport = transport.QUIC{Network: s.newHome()}
	}
	s.must(a.connect(s.Context(), &s.abusers))
	time.Sleep(5 * time.Millisecond) // under the relay's pace
	return a
}

func (a *abuser) connect(ctx context.Context, owner *sync.WaitGroup) error {
	relay := a.tickets[0].Relay
	pinned, err := trust.RelayClient(relay.CertificateHashes, nil)
	if err != nil {
		return err
	}
	conn, err := a.transport.Dial(ctx, endpointOf(relay, a.transport.Name()).String(), pinned)
	if err != nil {
		return err
	}
	a.conn = conn
	owner.Go(func() {
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
		_, _ = io.Copy(io.Discard, conn)
	})
	frames := frame.Hello{MinVersion: 1, MaxVersion: 1, Capabilities: frame.Capabilities}.Append(nil)
	for n, ticket := range a.tickets {
		frames = frame.Join{Channel: uint64(n + 1), Window: frame.MinWindow, Token: ticket.Token}.Append(frames)
	}
	_, err = conn.Write(frames)
	return err
}

func endpointOf(relay api.Relay, name string) (u *url.URL) {
	for _, endpoint := range relay.Endpoints {
		if endpoint.Transport == name {
			u, _ = url.Parse(endpoint.URL)
		}
	}
	return u
}

// fill sends 240 KB on each pipe.
func (a *abuser) fill(data frame.Data) error {
	data.Payload = make([]byte, frame.MaxPartSize)
	for n := range a.tickets {
		data.Channel = uint64(n + 1)
		part := data.Append(nil)
		for range 15 {
			if _, err := a.conn.Write(part); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *siege) reconnect(ctx context.Context, a *abuser) {
	_ = a.conn.Close()
	_ = a.connect(ctx, &s.abusers) // a refusal shows in the next write
}

// stalledReaders would hold 1,600 windows, which is 750 MiB.
func (s *siege) stalledReaders() {
	for n := range 100 {
		match, via := fmt.Sprint("stalled", n), transports[n%2]
		sender, reader := s.newAbuser("websocket", match, "sender", 16, 0), s.newAbuser(via, match, "reader", 16, 0)
		s.abuse(0, func(ctx context.Context) {
			_ = sender.fill(frame.Data{})
			_ = wait.Sleep(ctx, siegeTime/2)
			s.reconnect(ctx, reader)
			s.reconnect(ctx, sender)
		})
	}
}

// unfinishedMessages would hold 1,600 video frames, which is 400 MiB.
func (s *siege) unfinishedMessages() {
	for n := range 100 {
		via := "websocket"
		if n%10 == 0 {
			via = "quic"
		}
		a, seq := s.newAbuser(via, fmt.Sprint("unfinished", n), "sender", 16, 0), uint64(0)
		s.abuse(siegeTime/2, func(ctx context.Context) {
			if seq++; a.fill(frame.Data{Delivery: pipe.Unreliable, Large: true, More: true, Seq: seq}) != nil {
				s.reconnect(ctx, a)
			}
		})
	}
}

// unfinishedRoomMessages would hold 400 MB.
func (s *siege) unfinishedRoomMessages() {
	create, err := blitz.HostRegister{MaximumClients: 1}.AppendBinary(nil)
	s.must(err)
	address, start := s.relay.Stdout.Field("Rooms for web"), make([]byte, 2_000_000)
	for range 200 {
		from := s.newHome()
		dialer := websocket.Dialer{NetDialContext: func(ctx context.Context, _, to string) (net.Conn, error) { return from.Dial(ctx, to) }}
		s.abuse(time.Second, func(ctx context.Context) {
			page, _, err := dialer.DialContext(ctx, address, nil) //nolint:bodyclose // it is in memory
			if err != nil {
				return
			}
			defer page.Close()
			defer context.AfterFunc(ctx, func() { _ = page.Close() })()
			_, _ = page.WriteMessage(websocket.BinaryMessage, []byte("my game")), page.WriteMessage(websocket.BinaryMessage, create)
			if message, err := page.NextWriter(websocket.BinaryMessage); err == nil {
				_, _ = message.Write(start)
				_, _ = io.Copy(io.Discard, page.NetConn())
			}
		})
	}
}

// floods send as fast as they can, on tickets for 10 KB a second.
func (s *siege) floods(senders int) {
	message := (&frame.Data{Channel: 1, Delivery: pipe.Unreliable, Payload: make([]byte, 1000)}).Append(nil)
	for n := range senders {
		a := s.newAbuser(transports[n%2], "flood", fmt.Sprint("flooder", n), 1, 10_000)
		s.abuse(time.Second, func(ctx context.Context) {
			for err := error(nil); err == nil && ctx.Err() == nil; {
				if datagrams, ok := a.conn.(transport.DatagramConn); ok {
					err = datagrams.SendDatagram(message)
				} else {
					_, err = a.conn.Write(message)
				}
			}
			s.reconnect(ctx, a)
		})
	}
}

// deafHome hears only packets as small as QUIC's Retry.
type deafHome struct{ home }

type deafSocket struct{ net.PacketConn }

func (h deafHome) ListenPacket(address string) (net.PacketConn, error) {
	socket, err := h.home.ListenPacket(address)
	return deafSocket{socket}, err
}

func (s deafSocket) ReadFrom(p []byte) (n int, from net.Addr, err error) {
	for n = len(p); n > 300 && err == nil; {
		n, from, err = s.PacketConn.ReadFrom(p)
	}
	return n, from, err
}

// halfOpenHandshakes come from each address: 5 a second over TCP, with 15 KB of headers, and 2 over QUIC.
func (s *siege) halfOpenHandshakes(addresses int) {
	relay := s.newAbuser("websocket", "scout", "scout", 1, 0).tickets[0].Relay
	headers := "GET /v1/pipes HTTP/1.1\r\nCookie: " + strings.Repeat("x", 15_000)
	for range addresses {
		from := s.newHome()
		s.abuse(200*time.Millisecond, func(ctx context.Context) {
			if conn, err := from.Dial(ctx, endpointOf(relay, "websocket").Host); err == nil {
				s.abusers.Go(func() {
					defer conn.Close()
					_, _ = io.WriteString(conn, headers)
					_, _ = io.Copy(io.Discard, conn) // the relay closes it within seconds
				})
			}
		})
		s.abuse(500*time.Millisecond, func(ctx context.Context) {
			s.abusers.Go(func() {
				ctx, cancel := context.WithTimeout(ctx, time.Second)
				defer cancel()
				_, _ = transport.QUIC{Network: deafHome{from}}.Dial(ctx, endpointOf(relay, "quic").String(), new(tls.Config))
			})
		})
	}
}
