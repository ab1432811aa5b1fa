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
	"github.com/culvert/culvert/internal/net/probe"
	"github.com/culvert/culvert/internal/web/httpserve"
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
	if !w.Plaintext && !hasCertificate(config) {
		return nil, errors.New("listen for WebSocket: the TLS configuration has no certificate")
	}
	sockets, err := orSystem(w.Network).Listen(address)
	if err != nil {
		return nil, fmt.Errorf("listen for WebSocket: %w", err)
	}
	limits := w.Limits.orZero()
	l := &webSocketListener{
		scheme: "ws", addr: sockets.Addr(), proxies: limits.TrustedProxies, upgraded: make(chan Conn), stopped: make(chan struct{}),
	}
	server := httpserve.Config{
		Limits: httpserve.Limits{MaxHeaderBytes: limits.MaxHeaderBytes, Timeout: limits.HTTPTimeout},
		Lobby:  limits.handshakes().NewLobby(), Pace: limits.handshakes().NewPace(), Refused: limits.Refused, Abrupt: true,
	}
	if !w.Plaintext {
		l.scheme, server.TLS = "wss", serverTLS(config, webSocketALPN)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET "+webSocketPath, l.upgrade)
	if w.AnswerProbes {
		routes.HandleFunc("GET "+probe.Path, answerHTTPProbe)
	}
	ctx, stop := context.WithCancel(context.Background())
	l.stop = stop
	l.running.Go(func() {
		l.serveErr = cmp.Or(httpserve.Run(ctx, quietListener{sockets}, routes, server), net.ErrClosed)
		close(l.stopped)
	})
	return l, nil
}

// quietListener makes the system's connections cheaper to use.
type quietListener struct{ net.Listener }

func (l quietListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if tcp, ok := conn.(*net.TCPConn); ok {
		return quieten(tcp), nil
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
