package systemtest

import (
	"context"
	"crypto/tls"
	"encoding"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/culvert/culvert/relay"
	"github.com/culvert/culvert/relay/blitz"
)

// withWebRooms runs a test with a relay that has rooms for browsers, and no broker.
func withWebRooms(t *testing.T, limits relay.RoomLimits, test func(w *world)) {
	t.Helper()
	emptyWorld(t, func(w *world) {
		config := w.webRelayConfig(limits)
		config.BrokerURL, config.Limits.MaxQueuedBytes = "", 768<<20
		w.startRelay(config)
		test(w)
	})
}

func (w *world) webRelayConfig(limits relay.RoomLimits) relay.Config {
	config := w.relayConfig()
	config.Rooms = roomConfig()
	config.Rooms.Web, config.Rooms.WebPort, config.Rooms.Limits = true, relay.DefaultRoomPort, limits
	config.Rooms.ClientDetails = "IpAddresses"
	return config
}

// page is a browser's end of a room's WebSocket. Like a browser, it answers pings for as long as it reads.
type page struct {
	*player
	ws       *websocket.Conn
	messages chan []byte // closed once err is set
	err      error
	// Of a host.
	code, hostToken string
}

// dialPage neither gives the key nor reads.
func (w *world) dialPage(secure *tls.Config) *page {
	w.Helper()
	p := &page{player: w.player("page", ""), messages: make(chan []byte, 1<<14)}
	dialer := websocket.Dialer{
		NetDialContext:  func(ctx context.Context, _, address string) (net.Conn, error) { return p.host.Dial(ctx, address) },
		TLSClientConfig: secure,
	}
	var err error
	p.ws, _, err = dialer.Dial(w.relay.RoomWebURL(), http.Header{"Origin": {"https://game.example"}}) //nolint:bodyclose // it is in memory
	w.must(err)
	w.Cleanup(func() { _ = p.ws.Close() })
	// The default gives up, and spoils the connection, when the page is paused.
	pings := make(chan string, 1<<14)
	p.ws.SetPingHandler(func(data string) error {
		pings <- data
		return nil
	})
	w.spawn(func(ctx context.Context) {
		defer context.AfterFunc(ctx, func() { _ = p.ws.Close() })()
		for ctx.Err() == nil {
			select {
			case data := <-pings:
				_ = p.ws.WriteControl(websocket.PongMessage, []byte(data), time.Time{})
			case <-ctx.Done():
				_ = p.ws.Close()
			}
		}
	})
	return p
}

// read starts to take messages, passing each to see if that is given.
func (p *page) read(see func(message []byte)) *page {
	p.w.spawn(func(ctx context.Context) {
		defer close(p.messages)
		defer context.AfterFunc(ctx, func() { _ = p.ws.Close() })()
		for {
			var message []byte
			if _, message, p.err = p.ws.ReadMessage(); p.err != nil {
				return
			}
			if len(message) > 0 && see != nil {
				see(message)
			} else if len(message) > 0 {
				p.messages <- message
			}
		}
	})
	return p
}

func (p *page) write(message []byte) *page {
	p.w.Helper()
	p.w.must(p.ws.WriteMessage(websocket.BinaryMessage, message))
	return p
}

func encoded(m encoding.BinaryAppender) []byte {
	b, _ := m.AppendBinary(nil) // the tests' strings are short
	return b
}

func (p *page) send(m encoding.BinaryAppender) *page {
	p.w.Helper()
	return p.write(encoded(m))
}

func (p *page) giveKey() *page { return p.write([]byte(connectionKey)) }

func (w *world) openPage() *page { return w.dialPage(nil).giveKey().read(nil) }

func (p *page) hostRoom() *page {
	p.w.Helper()
	var created blitz.RoomCreated
	p.w.must(created.Parse(p.send(blitz.HostRegister{MaximumClients: 200}).next()))
	p.code, p.hostToken = string(created.RoomCode), string(created.HostToken)
	return p
}

func (p *page) askToJoin(code string) *page { return p.send(blitz.ClientJoin{RoomCode: []byte(code)}) }

func (w *world) pageIn(code string) *page {
	w.Helper()
	p := w.openPage().askToJoin(code)
	p.expect(blitz.JoinSuccess{})
	return p
}

// next is nil after the end.
func (p *page) next() []byte {
	p.w.Helper()
	select {
	case message := <-p.messages:
		return message
	case <-time.After(5 * time.Minute):
		p.w.Fatal("the page got nothing")
		return nil
	}
}

func (p *page) expect(want encoding.BinaryAppender) {
	p.w.Helper()
	if got := p.next(); got == nil {
		p.w.Fatalf("the page was closed (%v), and wanted %T", p.err, want)
	} else if string(got) != string(encoded(want)) {
		p.w.Fatalf("the page got %.20x, want %.20x", got, encoded(want))
	}
}

func (p *page) expectClose(reason string) {
	p.w.Helper()
	if got := p.next(); got != nil {
		p.w.Fatalf("the page got %.20x, want a close", got)
	}
	if closed, ok := errors.AsType[*websocket.CloseError](p.err); !ok || closed.Text != reason {
		p.w.Fatalf("the page was closed with %v, want %s", p.err, reason)
	}
}

// wantMetric takes a line of the relay's metrics, without their prefix.
func (w *world) wantMetric(line string) {
	w.Helper()
	scrape := httptest.NewRecorder()
	w.relay.Monitor().ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if !strings.Contains(scrape.Body.String(), "\nculvert_relay_"+line+"\n") {
		name, _, _ := strings.Cut(line, " ")
		_, got, _ := strings.Cut(scrape.Body.String(), "\nculvert_relay_"+name)
		w.Fatalf("want the metric %s, got %.12q", line, got)
	}
}
