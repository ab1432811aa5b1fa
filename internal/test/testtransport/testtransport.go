// Package testtransport is TLS over TCP, written against the public transport interface alone. Tests run it beside
// QUIC and WebSocket to show that the interface is enough.
package testtransport

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"strconv"

	"github.com/culvert/culvert/pipe/transport"
)

const name = "tls"

// Transport has URLs of the form tls://host:port.
type Transport struct{ Network transport.Network }

// Name returns "tls".
func (Transport) Name() string { return name }

func (t Transport) network() transport.Network {
	if t.Network == nil {
		return transport.System
	}
	return t.Network
}

// Dial connects and completes the handshake.
func (t Transport) Dial(ctx context.Context, rawURL string, config *tls.Config) (transport.Conn, error) {
	u, err := url.Parse(rawURL)
	if err != nil {
		return nil, err
	}
	socket, err := t.network().Dial(ctx, u.Host)
	if err != nil {
		return nil, err
	}
	config = config.Clone()
	config.ServerName = u.Hostname()
	secure := tls.Client(socket, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		return nil, err
	}
	return newConn(secure), nil
}

// Listen binds the port after the given one, which is WebSocket's.
func (t Transport) Listen(address string, config *tls.Config) (transport.Listener, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	if number, _ := strconv.Atoi(port); number != 0 {
		port = strconv.Itoa(number + 1)
	}
	sockets, err := t.network().Listen(net.JoinHostPort(host, port))
	if err != nil {
		return nil, err
	}
	return listener{sockets, config}, nil
}

type listener struct {
	net.Listener
	config *tls.Config
}

// Accept leaves the handshake to the first Read.
func (l listener) Accept() (transport.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return newConn(tls.Server(socket, l.config)), nil
}

func (l listener) Endpoints(host string) []transport.Endpoint {
	_, port, _ := net.SplitHostPort(l.Addr().String())
	return []transport.Endpoint{{Transport: name, URL: "tls://" + net.JoinHostPort(host, port)}}
}

type conn struct {
	*tls.Conn
	// turn stands before the handshake's own mutex. Waiting on a mutex would stop a test's fake clock.
	turn chan struct{}
}

func newConn(secure *tls.Conn) conn { return conn{secure, make(chan struct{}, 1)} }

func (c conn) afterHandshake(do func([]byte) (int, error), p []byte) (int, error) {
	c.turn <- struct{}{}
	err := c.Handshake()
	<-c.turn
	if err != nil {
		return 0, err
	}
	return do(p)
}

func (c conn) Read(p []byte) (int, error) { return c.afterHandshake(c.Conn.Read, p) }

func (c conn) Write(p []byte) (int, error) { return c.afterHandshake(c.Conn.Write, p) }

func (c conn) Info() transport.Info {
	return transport.Info{Transport: name, Encrypted: true, RemoteAddr: c.RemoteAddr()}
}

// Close skips TLS's farewell, which would wait on a peer that has stopped reading.
func (c conn) Close() error {
	if err := c.NetConn().Close(); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}
