package transport

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
)

// Configurable is a [Transport] whose listener can use what a relay adds. A relay calls ListenWith in place of Listen,
// so a type that embeds one and has its own Listen needs its own ListenWith too.
type Configurable interface {
	Transport
	// ListenWith is Listen with options. It ignores those that mean nothing to the transport.
	ListenWith(address string, config *tls.Config, options ListenOptions) (Listener, error)
}

// ListenOptions are for one listener. The zero value is what Listen uses.
type ListenOptions struct {
	// SharePort, if set, is shown the socket of a transport over UDP before it is read, and may write to it. The
	// function that it returns, if any, is shown each packet, and reports whether that belongs to another protocol.
	SharePort func(socket net.PacketConn) (divert func(packet []byte, from netip.AddrPort) bool)
	// AnswerProbes makes a UDP port answer latency probes, and tell players their public addresses.
	AnswerProbes bool
	// Handshakes bounds the handshakes that do not go through ServeHTTP. By default 1,024 may be in progress.
	Handshakes HandshakeLimiter
	// MaxHeaderBytes bounds the requests that do not go through ServeHTTP. It is 16 KiB by default.
	MaxHeaderBytes int
	// ServeHTTP serves HTTP/1.1 until ctx ends, over TLS unless config is nil. Before it returns it closes the
	// listener, and every connection that was not hijacked. Any wrapper that it puts round a connection has a NetConn
	// method, as [tls.Conn] does. The default keeps the newest 1,024 connections that are not yet hijacked.
	ServeHTTP func(ctx context.Context, listener net.Listener, handler http.Handler, config *tls.Config) error
	// TrustedProxies are believed about a client's address, which they give in X-Forwarded-For.
	TrustedProxies []netip.Prefix
}

// HandshakeLimiter decides which handshakes a listener starts. It is safe for concurrent use, and never blocks.
type HandshakeLimiter interface {
	// Begin allows a handshake or refuses it. The address is zero if it may be forged. The listener calls end once.
	Begin(from netip.Addr) (end func(), ok bool)
	// Busy reports whether newcomers should prove their addresses first.
	Busy() bool
}
