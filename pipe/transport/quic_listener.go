package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"
	"github.com/quic-go/webtransport-go"
)

// Listen binds a UDP address. Bound to the wildcard, it answers each peer from the address that was dialled.
func (q QUIC) Listen(address string, config *tls.Config) (Listener, error) {
	return q.ListenWith(address, config, ListenOptions{})
}

// ListenWith makes QUIC [Configurable].
func (q QUIC) ListenWith(address string, config *tls.Config, options ListenOptions) (_ Listener, err error) {
	if !hasCertificate(config) {
		return nil, errors.New("listen for QUIC: the TLS configuration has no certificate")
	}
	packets, err := orSystem(q.Network).ListenPacket(address)
	if err != nil {
		return nil, fmt.Errorf("listen for QUIC: %w", err)
	}
	if options.Handshakes == nil {
		options.Handshakes = make(handshakeSlots, defaultHandshakes)
	}
	socket := newQUICSocket(packets, options)
	socket.StatelessResetKey = (*quic.StatelessResetKey)(q.ResetKey)
	limitHandshakes(socket.Transport, options.Handshakes)
	l := &quicListener{
		socket: socket, ready: make(chan Conn), stopped: make(chan struct{}),
		maxHeaderBytes: cmp.Or(options.MaxHeaderBytes, defaultHeaderBytes),
	}
	config, settings := serverTLS(config, quicALPN), quicConfig(1)
	if q.WebTransport {
		config.NextProtos, settings = append(config.NextProtos, http3.NextProtoH3), http3Config(2) // its request, and its stream
		l.web = true
	}
	if l.sessions, err = socket.Listen(config, settings); err != nil {
		_ = socket.close()
		return nil, fmt.Errorf("listen for QUIC: %w", err)
	}
	l.running.Go(l.dispatch)
	return l, nil
}

type quicListener struct {
	socket   *quicSocket
	sessions *quic.Listener
	web      bool
	ready    chan Conn
	running  sync.WaitGroup

	maxHeaderBytes int

	stopped chan struct{} // closed once err is set
	err     error
}

// dispatch hands each connection on, by the protocol that it chose.
func (l *quicListener) dispatch() {
	defer close(l.stopped)
	for {
		var session *quic.Conn
		if session, l.err = l.sessions.Accept(context.Background()); l.err != nil {
			return
		}
		conn := newQUICConn(session, nil)
		if session.ConnectionState().TLS.NegotiatedProtocol == quicALPN {
			l.offer(conn.asConn(), session)
		} else {
			l.running.Go(func() { l.serveHTTP3(conn) })
		}
	}
}

// offer waits for Accept. Closing the listener ends the session, and so the wait.
func (l *quicListener) offer(conn Conn, session *quic.Conn) {
	defer endHandshake(session)
	select {
	case l.ready <- conn:
	case <-session.Context().Done():
	}
}

// serveHTTP3 returns when the connection ends, which it does soon unless it asks for a session.
func (l *quicListener) serveHTTP3(carrier *quicConn) {
	timeout := time.AfterFunc(handshakeTimeout, func() { _ = carrier.Close() })
	defer timeout.Stop()
	// Tokens authenticate, never cookies, so a page from another origin gains nothing.
	server := &webtransport.Server{Config: sessionLimits, CheckOrigin: func(*http.Request) bool { return true }}
	var first sync.Once
	upgrade := func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != webTransportPath {
			w.WriteHeader(http.StatusNotFound)
		} else if session, err := server.Upgrade(w, r); err != nil {
			w.WriteHeader(http.StatusBadRequest)
		} else {
			first.Do(func() {
				l.offer(newWebTransportConn(carrier, session), carrier.session)
				timeout.Stop()
			})
		}
	}
	server.H3 = &http3.Server{
		Handler: http.HandlerFunc(upgrade), MaxHeaderBytes: l.maxHeaderBytes, Logger: slog.New(slog.DiscardHandler),
	}
	watchOf(carrier).begin()
	_ = server.ServeQUICConn(carrier.session) // its reader sees any failure
	_, _ = carrier.Close(), server.Close()
}

func (l *quicListener) Accept() (Conn, error) {
	select {
	case conn := <-l.ready:
		return conn, nil
	case <-l.stopped:
		return nil, l.err
	}
}

func (l *quicListener) Endpoints(host string) []Endpoint {
	endpoints := []Endpoint{{Transport: quicName, URL: endpointURL("quic", host, l.sessions.Addr(), "")}}
	if l.web {
		endpoints = append(endpoints,
			Endpoint{Transport: webTransportName, URL: endpointURL("https", host, l.sessions.Addr(), webTransportPath)})
	}
	return endpoints
}

func (l *quicListener) Close() error {
	defer l.running.Wait()
	return errors.Join(l.sessions.Close(), l.socket.close())
}
