package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/culvert/culvert/internal/net/netaddr"
)

var upgrader = websocket.Upgrader{
	HandshakeTimeout: handshakeTimeout,
	ReadBufferSize:   webSocketReadBuffer,
	WriteBufferSize:  webSocketWriteBuffer,
	WriteBufferPool:  &webSocketWriteBuffers,
	// Tokens authenticate, never cookies, so a page from another origin gains nothing.
	CheckOrigin: func(*http.Request) bool { return true },
}

// Listen binds a TCP address. With Plaintext set, config is not used.
func (w WebSocket) Listen(address string, config *tls.Config) (Listener, error) {
	return w.ListenWith(address, config, ListenOptions{})
}

// ListenWith makes WebSocket [Configurable].
func (w WebSocket) ListenWith(address string, config *tls.Config, options ListenOptions) (Listener, error) {
	if !w.Plaintext && !hasCertificate(config) {
		return nil, errors.New("listen for WebSocket: the TLS configuration has no certificate")
	}
	sockets, err := orSystem(w.Network).Listen(address)
	if err != nil {
		return nil, fmt.Errorf("listen for WebSocket: %w", err)
	}
	if options.ServeHTTP == nil {
		options.ServeHTTP = serveHTTP
	}
	l := &webSocketListener{
		scheme: "ws", addr: sockets.Addr(), proxies: options.TrustedProxies, upgraded: make(chan Conn), stopped: make(chan struct{}),
	}
	var secure *tls.Config
	if !w.Plaintext {
		l.scheme, secure = "wss", serverTLS(config, webSocketALPN)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET "+webSocketPath, l.upgrade)
	ctx, stop := context.WithCancel(context.Background())
	l.stop = stop
	l.running.Go(func() {
		l.serveErr = cmp.Or(options.ServeHTTP(ctx, rawTCPListener{sockets}, routes, secure), net.ErrClosed)
		close(l.stopped)
	})
	return l, nil
}

// rawTCPListener makes the system's connections cheaper to use.
type rawTCPListener struct{ net.Listener }

func (l rawTCPListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if tcp, ok := conn.(*net.TCPConn); ok {
		return newRawTCP(tcp), nil
	}
	return conn, err
}

type webSocketListener struct {
	scheme   string
	addr     net.Addr
	proxies  []netip.Prefix
	upgraded chan Conn
	stop     func()
	running  sync.WaitGroup // the server, and the handlers that have taken their connections from it

	stopped  chan struct{} // closed once serveErr is set
	serveErr error
}

func (l *webSocketListener) upgrade(w http.ResponseWriter, r *http.Request) {
	l.running.Add(1)
	defer l.running.Done()
	ws, err := upgrader.Upgrade(w, r, nil)
	if err != nil {
		return // Upgrade has answered
	}
	conn := &webSocketConn{ws: ws, remote: netaddr.Remote(r, ws.RemoteAddr(), l.proxies)}
	select {
	case l.upgraded <- conn:
	case <-l.stopped:
		_ = conn.Close()
	case <-time.After(handshakeTimeout): // nobody is accepting, and connections must not pile up
		_ = conn.Close()
	}
}

func (l *webSocketListener) Accept() (Conn, error) {
	select {
	case conn := <-l.upgraded:
		return conn, nil
	case <-l.stopped:
		return nil, l.serveErr
	}
}

func (l *webSocketListener) Endpoints(host string) []Endpoint {
	return []Endpoint{{Transport: webSocketName, URL: endpointURL(l.scheme, host, l.addr, webSocketPath)}}
}

func (l *webSocketListener) Close() error {
	l.stop()
	l.running.Wait()
	return nil
}
