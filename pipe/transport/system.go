package transport

import (
	"context"
	"net"
	"net/url"

	"golang.org/x/net/http/httpproxy"
)

// System is the operating system's network. Its TCP sockets hold little unsent data where the system allows
// it, so that what is urgent does not queue in the kernel behind what is not, and they do not use BBR.
// Over it, WebSockets and calls to a broker use the proxy that HTTPS_PROXY, HTTP_PROXY and NO_PROXY choose.
// Do not assign to it: give a Network of your own in a configuration.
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

func orSystem(network Network) Network {
	if network == nil {
		return System
	}
	return network
}
