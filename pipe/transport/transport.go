// Package transport is what carries a connection between a player and a relay.
//
// A transport moves bytes and knows nothing of pipes. It gives one reliable, ordered byte stream, and may add
// datagrams. Framing, priorities, flow control, liveness and close reasons are all built on top, so they
// are the same on every transport. The interfaces here never gain a method: a new ability is a new optional
// interface, as [DatagramConn] is.
//
// To add one, implement [Transport], pass transporttest.Run, and list it in both sdk.Config.Transports and
// relay.Config.Transports. If it also implements [Configurable], the relay hands it its limits and its HTTP server.
package transport

import (
	"context"
	"crypto/tls"
	"io"
	"net"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/net/network"
)

// MaxDatagramSize is the largest datagram that a [DatagramConn] must carry, on any path.
const MaxDatagramSize = 1100

// Transport makes connections of one kind.
type Transport interface {
	// Name is the transport's name in tickets, such as "quic".
	Name() string
	// Dial connects to the URL of one of a listener's endpoints, and returns once the server has answered.
	// The TLS configuration carries the ticket's pins; errors from its checks must stay in the error's chain.
	// A server that turns it away for now gives a temporary *pipe.Error with [pipe.ErrBusy]. The context bounds the dial alone.
	Dial(ctx context.Context, url string, config *tls.Config) (Conn, error)
	// Listen binds a host:port address and serves the certificate in config.
	Listen(address string, config *tls.Config) (Listener, error)
}

// Listener accepts the connections of one transport.
type Listener interface {
	// Accept waits for a connection. After Close it returns an error that matches [net.ErrClosed].
	Accept() (Conn, error)
	// Endpoints says how players dial this listener, given the name or address that they know its machine by.
	Endpoints(host string) []Endpoint
	// Close stops listening and waits for the listener's goroutines. It may end accepted connections without
	// telling their peers, so close those first.
	Close() error
}

// Endpoint is one way to reach a relay.
type Endpoint = api.Endpoint

// Conn is one reliable, ordered byte stream. The dialler writes first.
//
// One goroutine reads and one writes. Write blocks rather than buffer without bound. Close may be called at
// any time and more than once; it returns promptly, unblocks every other call and may discard unsent bytes.
type Conn interface {
	io.ReadWriteCloser
	Info() Info
}

// DatagramConn is a [Conn] that also carries datagrams, which may be lost or reordered but never doubled or
// damaged. On any other Conn, unreliable messages travel in the stream.
type DatagramConn interface {
	Conn
	// SendDatagram is called by the goroutine that writes. It may block, and must not keep p.
	SendDatagram(p []byte) error
	// ReceiveDatagram waits for a datagram, which is valid until the next call. One goroutine calls it.
	ReceiveDatagram() ([]byte, error)
}

// DropReporter is a [DatagramConn] that knows when its own queue overflows.
type DropReporter interface {
	// OnDatagramDrop sets a function to call for each datagram that arrived and was discarded unread. It must not block.
	OnDatagramDrop(count func())
}

// Info describes a connection at one moment.
type Info struct {
	// Transport is the name of the transport in use.
	Transport  string
	RemoteAddr net.Addr
	// Encrypted says that nobody on the network can read the stream. A relay sends the keys of sealed datagrams only then.
	Encrypted bool
	// Loss is the share of packets sent so far that were lost, or 0 where the transport cannot tell.
	Loss float64
}

// Network opens sockets, with the methods Listen (TCP), ListenPacket (UDP) and Dial (TCP). Where one is optional, nil
// means [System].
type Network = network.Network

// System is the operating system's network. Its TCP sockets hold little unsent data where the system allows
// it, so that what is urgent does not queue in the kernel behind what is not, and they do not use BBR.
// Over it, WebSockets and calls to a broker use the proxy that HTTPS_PROXY, HTTP_PROXY and NO_PROXY choose.
// Do not assign to it: give a Network of your own in a configuration.
var System = network.System

func orSystem(n Network) Network {
	if n == nil {
		return System
	}
	return n
}
