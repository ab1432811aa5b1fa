package transport

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/culvert/culvert/internal/probe"
)

// maxHeaderBytes leaves room for the cookies that a browser sends unasked.
const maxHeaderBytes = 16 << 10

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
	sockets = quietListener{sockets}
	l := &webSocketListener{scheme: "ws", addr: sockets.Addr(), upgraded: make(chan Conn), stopped: make(chan struct{})}
	if !w.Plaintext {
		l.scheme, sockets = "wss", tls.NewListener(sockets, serverTLS(config, webSocketALPN))
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET "+webSocketPath, l.upgrade)
	if w.AnswerProbes {
		routes.HandleFunc("GET "+probe.Path, answerHTTPProbe)
	}
	l.server = &http.Server{
		Handler:        routes,
		ConnContext:    noteAcceptTime,
		ConnState:      l.track,
		ReadTimeout:    handshakeTimeout,
		WriteTimeout:   handshakeTimeout,
		MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:       log.New(io.Discard, "", 0), // any stranger could fill the log with failed handshakes
	}
	l.running.Go(func() {
		l.serveErr = l.server.Serve(sockets)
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
	server   *http.Server
	upgraded chan Conn
	waiting  waitingRoom
	running  sync.WaitGroup // the server and its goroutines, which http.Server.Close does not wait for

	stopped  chan struct{} // closed once serveErr is set
	serveErr error
}

func (l *webSocketListener) track(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		l.running.Add(1)
		l.waiting.enter(conn)
	case http.StateHijacked, http.StateClosed:
		l.waiting.leave(conn)
		l.running.Done()
	}
}

func (l *webSocketListener) upgrade(w http.ResponseWriter, r *http.Request) {
	l.running.Add(1) // track stops counting at the hijack
	defer l.running.Done()
	ws, err := upgrader.Upgrade(w, r, nil)
	if err != nil {
		return // Upgrade has answered
	}
	conn := &webSocketConn{ws: ws}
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
		if errors.Is(l.serveErr, http.ErrServerClosed) {
			return nil, net.ErrClosed
		}
		return nil, l.serveErr
	}
}

func (l *webSocketListener) Endpoints(host string) []Endpoint {
	return []Endpoint{{Transport: webSocketName, URL: endpointURL(l.scheme, host, l.addr, webSocketPath)}}
}

func (l *webSocketListener) Close() error {
	err := l.server.Close()
	l.running.Wait()
	return err
}
