package transport

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gorilla/websocket"

	"github.com/culvert/culvert/internal/net/netproxy"
)

const (
	webSocketName = "websocket"
	webSocketPath = "/v1/pipes"
	webSocketALPN = "http/1.1"

	// Each connection keeps a read buffer, which larger reads bypass. It borrows a write buffer, the size of a
	// TLS record, only while it writes.
	webSocketReadBuffer  = 256
	webSocketWriteBuffer = 16 << 10
)

var webSocketWriteBuffers sync.Pool

// WebSocket carries a connection as binary WebSocket messages, whose boundaries mean nothing. It gets through
// where UDP does not. Its URLs are wss://host:port/v1/pipes. The zero value is ready to use.
type WebSocket struct {
	Network Network
	// Plaintext makes Listen serve ws:// without TLS, for loopback or behind a proxy that adds it.
	// Dial follows its URL's scheme either way.
	Plaintext bool
}

// Name returns "websocket".
func (WebSocket) Name() string { return webSocketName }

// Dial connects to a ws:// or wss:// URL.
func (w WebSocket) Dial(ctx context.Context, rawURL string, config *tls.Config) (Conn, error) {
	conn, err := w.dial(ctx, rawURL, config)
	if err != nil {
		return nil, fmt.Errorf("dial %s: %w", rawURL, err)
	}
	return conn, nil
}

func (w WebSocket) dial(ctx context.Context, rawURL string, config *tls.Config) (Conn, error) {
	u, err := url.Parse(rawURL)
	if err != nil {
		return nil, err
	}
	// gorilla's own proxy support has no https:// proxies, and panics at a refusal that has no reason phrase.
	scheme := map[string]string{"ws": "http", "wss": "https"}[u.Scheme]
	// gorilla does not watch its context while it waits for the reply, so the end of ours closes the socket.
	stopWatching := func() bool { return true }
	dialer := websocket.Dialer{
		NetDialContext: func(_ context.Context, _, address string) (net.Conn, error) {
			socket, err := netproxy.Dial(ctx, orSystem(w.Network), scheme, address)
			if err == nil {
				stopWatching = context.AfterFunc(ctx, func() { _ = socket.Close() })
			}
			return socket, err
		},
		TLSClientConfig: clientTLS(config, webSocketALPN, u.Hostname()),
		ReadBufferSize:  webSocketReadBuffer,
		WriteBufferSize: webSocketWriteBuffer,
		WriteBufferPool: &webSocketWriteBuffers,
	}
	ws, reply, err := dialer.DialContext(context.WithoutCancel(ctx), rawURL, nil) //nolint:bodyclose // it is in memory
	switch {
	case !stopWatching():
		return nil, context.Cause(ctx)
	case err != nil && reply != nil:
		if reply.StatusCode == http.StatusTooManyRequests {
			why, _ := io.ReadAll(reply.Body) // gorilla keeps 1 KiB of it
			return nil, busy("%v: the server answered %s: %q", err, reply.Status, bytes.TrimSpace(why))
		}
		return nil, fmt.Errorf("%w: the server answered %s", err, reply.Status)
	case err != nil && strings.HasSuffix(err.Error(), userCanceled.Error()): // crypto/tls hides the type of a peer's alert
		return nil, busy("%v: the server is at a limit on handshakes", err)
	case err != nil:
		return nil, err
	}
	return &webSocketConn{ws: ws, remote: ws.RemoteAddr()}, nil
}

// userCanceled is how a server turns a connection away before a TLS handshake has cost it anything.
const userCanceled = tls.AlertError(90)

var errTextMessage = errors.New("websocket: the peer sent a text message, and only binary ones are allowed")

type webSocketConn struct {
	ws       *websocket.Conn
	remote   net.Addr
	lastLoss atomic.Uint64 // the bits of a float64, kept for after the socket has closed

	// The reader's own.
	message io.Reader // nil between messages
	readErr error     // kept, since gorilla panics when a failed connection is read again and again
}

func (c *webSocketConn) Read(p []byte) (n int, err error) {
	for n == 0 && len(p) > 0 && c.readErr == nil {
		if c.message == nil {
			c.message, c.readErr = c.nextMessage()
			continue
		}
		if n, err = c.message.Read(p); err == io.EOF {
			c.message = nil
		} else {
			c.readErr = err
		}
	}
	return n, c.readErr
}

// closeLeft is a page's own code. "Going away" would not do, as a proxy that restarts may send that too.
const closeLeft = 4000

func (c *webSocketConn) nextMessage() (io.Reader, error) {
	kind, message, err := c.ws.NextReader()
	switch {
	case err == nil && kind != websocket.BinaryMessage:
		return nil, errTextMessage
	case websocket.IsCloseError(err, closeLeft):
		return nil, errPageLeft
	case err != nil && websocket.IsCloseError(err, websocket.CloseNormalClosure, websocket.CloseGoingAway,
		websocket.CloseNoStatusReceived, websocket.CloseAbnormalClosure):
		return nil, io.EOF
	}
	return message, err
}

func (c *webSocketConn) Write(p []byte) (int, error) {
	if err := c.ws.WriteMessage(websocket.BinaryMessage, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (c *webSocketConn) Info() Info {
	_, encrypted := c.ws.NetConn().(*tls.Conn)
	return Info{Transport: webSocketName, Encrypted: encrypted, RemoteAddr: c.remote, Loss: c.measureLoss()}
}

func (c *webSocketConn) measureLoss() float64 {
	if loss, ok := tcpLoss(innermost(c.ws.NetConn())); ok {
		c.lastLoss.Store(math.Float64bits(loss))
	}
	return math.Float64frombits(c.lastLoss.Load())
}

// innermost is the socket under TLS and an HTTP server's wrappers.
func innermost(conn net.Conn) net.Conn {
	if wrapper, ok := conn.(interface{ NetConn() net.Conn }); ok {
		return innermost(wrapper.NetConn())
	}
	return conn
}

// Close goes straight to the socket. The farewells of WebSocket and TLS would wait on a peer that has stopped
// reading, and the layer above has already said why it is closing.
func (c *webSocketConn) Close() error {
	c.measureLoss()
	if err := innermost(c.ws.NetConn()).Close(); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}
