package transport_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gorilla/websocket"

	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/internal/web/httpserve"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
)

type kind func(transport.Network) transport.Transport

func overQUIC(n transport.Network) transport.Transport {
	return transport.QUIC{Network: n, ResetKey: &[32]byte{1}}
}

func overWebSocket(n transport.Network) transport.Transport { return transport.WebSocket{Network: n} }

func overPlaintext(n transport.Network) transport.Transport {
	return transport.WebSocket{Network: n, Plaintext: true}
}

var kinds = map[string]kind{"quic": overQUIC, "wss": overWebSocket, "ws": overPlaintext}

const (
	relayIP = "2001:db8::1"
	delay   = 10 * time.Millisecond
)

type world struct {
	*testing.T
	kind                 kind
	player, relay        *simnet.Host
	serverTLS, clientTLS *tls.Config
	listener             transport.Listener
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func simulate(t *testing.T, kind kind, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		network, certificate := simnet.New(1), must(trust.NewRotating(nil))
		t.Cleanup(network.Close)
		w := &world{
			T: t, kind: kind, player: network.Host("2001:db8::2"), relay: network.Host(relayIP),
			serverTLS: &tls.Config{GetCertificate: certificate.GetCertificate},
			clientTLS: must(trust.RelayClient(certificate.Hashes(), nil)),
		}
		w.setLink(simnet.Link{Delay: delay})
		w.listen()
		test(w)
	})
}

func simulateEach(t *testing.T, test func(*world)) {
	for name, kind := range kinds {
		t.Run(name, func(t *testing.T) { simulate(t, kind, test) })
	}
}

func (w *world) setLink(link simnet.Link) { w.player.SetLink(link, link) }
func (w *world) url() string              { return w.listener.Endpoints(relayIP)[0].URL }

func (w *world) listen() {
	w.listener = must(w.kind(w.relay).Listen(":7772", w.serverTLS))
	w.closeLater(w.listener)
}

func (w *world) closeLater(c io.Closer) { w.Cleanup(func() { _ = c.Close() }) }

func (w *world) connect() (client, server transport.Conn) {
	client = must(w.kind(w.player).Dial(w.Context(), w.url(), w.clientTLS))
	w.closeLater(client)
	server = must(w.listener.Accept())
	w.closeLater(server)
	w.carry(client, server, 1)
	return client, server
}

func (w *world) carry(from, to transport.Conn, size int) {
	w.Helper()
	want, got := make([]byte, size), make([]byte, size)
	must(rand.Read(want))
	var writer sync.WaitGroup
	writer.Go(func() { _, _ = from.Write(want) })
	if n, err := io.ReadFull(to, got); err != nil || !bytes.Equal(got, want) {
		w.Fatalf("read %d of %d bytes, or other bytes: %v", n, size, err)
	}
	writer.Wait()
}

func TestMegabyteCrossesBadPaths(t *testing.T) {
	for name, link := range map[string]simnet.Link{
		"tunnel": {Delay: delay, MaxPayload: 1232},
		"lossy":  {Delay: delay, Jitter: delay, Loss: 0.05, Duplicate: 0.02},
		"slow":   {Delay: delay, BitsPerSecond: 1e6},
	} {
		t.Run(name, func(t *testing.T) {
			simulateEach(t, func(w *world) {
				w.setLink(link)
				client, server := w.connect()
				w.carry(client, server, 1e6)
				w.carry(server, client, 1e6)
			})
		})
	}
}

func TestQUICSurvivesAShrinkingPathAndANewPort(t *testing.T) {
	simulate(t, overQUIC, func(w *world) {
		client, server := w.connect()
		w.carry(server, client, 1e6)
		w.setLink(simnet.Link{Delay: delay, MaxPayload: 1200})
		w.player.Rebind()
		w.carry(client, server, 1e5)
		w.carry(server, client, 1e5)
		if err := server.(transport.DatagramConn).SendDatagram(make([]byte, transport.MaxDatagramSize)); err != nil {
			w.Fatal(err)
		}
		if got := must(client.(transport.DatagramConn).ReceiveDatagram()); len(got) != transport.MaxDatagramSize {
			w.Errorf("got %d bytes", len(got))
		}
	})
}

func TestRestartedListenerIsNoticedInOneRoundTrip(t *testing.T) {
	simulateEach(t, func(w *world) {
		client, _ := w.connect()
		time.Sleep(time.Second)
		w.relay.Crash()
		w.listen()
		start := time.Now()
		must(client.Write(make([]byte, 64)))
		if _, err := client.Read(make([]byte, 1)); err == nil || time.Since(start) > 2*delay {
			w.Errorf("after %v: %v", time.Since(start), err)
		}
	})
}

func TestDialEndsWithItsContextAtEveryStage(t *testing.T) {
	simulateEach(t, func(w *world) {
		for wait := delay / 2; ; wait += delay {
			ctx, cancel := context.WithCancel(w.Context())
			time.AfterFunc(wait, cancel)
			start := time.Now()
			conn, err := w.kind(w.player).Dial(ctx, w.url(), w.clientTLS)
			if err == nil {
				_ = conn.Close()
				break
			}
			if !errors.Is(err, context.Canceled) || time.Since(start) != wait {
				w.Fatalf("cancelled after %v, returned after %v: %v", wait, time.Since(start), err)
			}
		}
		if s := w.player.Stats(); s.UDPSockets+s.TCPConnections != 0 {
			w.Errorf("sockets left open: %+v", s)
		}
	})
}

func TestCloseDoesNotWaitForAVanishedPeer(t *testing.T) {
	simulateEach(t, func(w *world) {
		client, server := w.connect()
		w.setLink(simnet.Link{Down: true})
		for _, conn := range []transport.Conn{client, server} {
			go func() { _, _ = conn.Write(make([]byte, 1e6)) }()
		}
		time.Sleep(time.Second)
		start := time.Now()
		if err := errors.Join(client.Close(), server.Close(), w.listener.Close()); err != nil || time.Since(start) != 0 {
			w.Errorf("took %v: %v", time.Since(start), err)
		}
		if s := w.relay.Stats(); s.UDPSockets+s.TCPConnections != 0 {
			w.Errorf("sockets left open: %+v", s)
		}
	})
}

func TestWebSocketOutlivesItsHandshakeTimeoutButAStrangerDoesNot(t *testing.T) {
	simulate(t, overWebSocket, func(w *world) {
		client, server := w.connect()
		must(w.player.Dial(w.Context(), net.JoinHostPort(relayIP, "7772")))
		time.Sleep(time.Minute)
		if open := w.relay.Stats().TCPConnections; open != 1 {
			w.Errorf("%d connections are open, want 1", open)
		}
		w.carry(client, server, 100)
		w.carry(server, client, 100)
	})
}

func TestWebSocketAsABrowserSeesIt(t *testing.T) {
	simulate(t, overPlaintext, func(w *world) {
		dialer := websocket.Dialer{
			EnableCompression: true,
			NetDialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
				return w.player.Dial(ctx, address)
			},
		}
		header := map[string][]string{"Origin": {"https://game.example"}}
		page, reply, err := dialer.Dial("ws://[2001:db8::1]:7772/v1/pipes", header) //nolint:bodyclose // it is in memory
		if err != nil || reply.Header.Get("Sec-WebSocket-Extensions") != "" {
			w.Fatalf("%v, reply %+v", err, reply)
		}
		server := must(w.listener.Accept())
		must(server.Write(make([]byte, 50_000)))
		if kind, got, err := page.ReadMessage(); err != nil || kind != websocket.BinaryMessage || len(got) != 50_000 {
			w.Errorf("one Write became a message of kind %d and %d bytes: %v", kind, len(got), err)
		}
		_ = page.WriteMessage(websocket.TextMessage, []byte("hello"))
		if _, err := server.Read(make([]byte, 5)); err == nil || !strings.Contains(err.Error(), "text message") {
			w.Errorf("reading a text message: %v", err)
		}
	})
}

func TestStrangersWhoSitOnSocketsKeepNobodyOut(t *testing.T) {
	small := func(n transport.Network) transport.Transport {
		server := httpserve.Config{Limits: httpserve.Limits{MaxConnections: 8, MaxConnectionsPerAddress: 100}}
		return withOptions{transport.WebSocket{Network: n, Plaintext: true}, servedBy(server)}
	}
	t.Run("a relay's server", func(t *testing.T) { wantOldestStrangerClosed(t, small, 8) })
	t.Run("the default", func(t *testing.T) { wantOldestStrangerClosed(t, overPlaintext, 1024) })
}

func wantOldestStrangerClosed(t *testing.T, kind kind, limit int) {
	simulate(t, kind, func(w *world) {
		early, earlyServer := w.connect()
		w.setLink(simnet.Link{})
		address, began := must(url.Parse(w.url())).Host, time.Now()
		oldest := must(w.player.Dial(w.Context(), address))
		for range limit {
			must(w.player.Dial(w.Context(), address))
			synctest.Wait()
		}
		if _, err := oldest.Read(make([]byte, 1)); err == nil || time.Since(began) > time.Second {
			w.Errorf("the oldest stranger got %v after %v", err, time.Since(began))
		}
		late, lateServer := w.connect()
		w.carry(late, lateServer, 100)
		w.carry(early, earlyServer, 100)
	})
}

// oneHandshake lets a single handshake begin, ever.
type oneHandshake struct{ begun, ended atomic.Int32 }

func (*oneHandshake) Busy() bool { return false }

func (h *oneHandshake) Begin(netip.Addr) (end func(), ok bool) {
	return func() { h.ended.Add(1) }, h.begun.Add(1) == 1
}

func TestQUICListensWithinTheLimitThatItIsGiven(t *testing.T) {
	simulate(t, overQUIC, func(w *world) {
		var limiter oneHandshake
		options := transport.ListenOptions{Handshakes: &limiter}
		_ = w.listener.Close()
		w.listener = must(transport.QUIC{Network: w.relay}.ListenWith(":9000", w.serverTLS, options))
		client, server := w.connect()
		if _, err := overQUIC(w.player).Dial(w.Context(), w.url(), w.clientTLS); err == nil || !strings.Contains(err.Error(), "at a limit") {
			w.Errorf("a second handshake: %v", err)
		}
		_ = errors.Join(client.Close(), server.Close(), w.listener.Close())
		synctest.Wait()
		if ended, open := limiter.ended.Load(), w.relay.Stats().UDPSockets; ended != 1 || open != 0 {
			w.Errorf("the handshake ended %d times, and %d sockets are open", ended, open)
		}
	})
}

func TestARefusalAfterTheHandshakeIsBusy(t *testing.T) {
	simulate(t, overQUIC, func(w *world) {
		var last transport.Conn
		for range 34 { // quic-go holds 32 for a listener that is not accepting, and the listener one more
			last = must(overQUIC(w.player).Dial(w.Context(), w.url(), w.clientTLS))
			defer last.Close()
		}
		if _, err := last.Read(make([]byte, 1)); !errors.Is(err, pipe.ErrBusy) {
			w.Errorf("the refusal is %v", err)
		}
	})
}
