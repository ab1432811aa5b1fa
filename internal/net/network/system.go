// Package network opens the operating system's sockets, behind an interface that a test or a game can replace.
package network

import (
	"context"
	"net"
	"net/url"

	"golang.org/x/net/http/httpproxy"
)

// Network opens sockets. Where one is optional, nil means the operating system's.
type Network interface {
	// Listen binds a TCP address.
	Listen(address string) (net.Listener, error)
	// ListenPacket binds a UDP address.
	ListenPacket(address string) (net.PacketConn, error)
	// Dial connects to a TCP address.
	Dial(ctx context.Context, address string) (net.Conn, error)
}

// System is transport.System, which says how it behaves.
var System Network = system{}

type system struct{}

func (system) Listen(address string) (net.Listener, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false) // on older kernels its sockets ignore the limit on unsent data
	listener, err := config.Listen(context.Background(), "tcp", address)
	if err != nil {
		return nil, err
	}
	return systemListener{listener}, nil
}

func (system) ListenPacket(address string) (net.PacketConn, error) {
	return net.ListenPacket("udp", address)
}

func (system) Dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err == nil {
		tuneForDelay(conn.(*net.TCPConn))
	}
	return conn, err
}

// Proxy makes this the one network whose HTTP and WebSocket clients follow HTTPS_PROXY, HTTP_PROXY and NO_PROXY.
func (system) Proxy(target *url.URL) (*url.URL, error) {
	return httpproxy.FromEnvironment().ProxyFunc()(target)
}

type systemListener struct{ net.Listener }

func (l systemListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		tuneForDelay(conn.(*net.TCPConn))
	}
	return conn, err
}
