package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"time"

	"github.com/quic-go/quic-go"
	"golang.org/x/time/rate"

	"github.com/culvert/culvert/internal/udpdial"
)

const (
	quicName = "quic"
	quicALPN = "culvert"
	// unprovenHandshakes is how many a second a listener starts without a Retry.
	unprovenHandshakes = 20
)

// QUIC carries a connection as one QUIC stream, opened by the dialler, and QUIC datagrams. Its connections are
// [DatagramConn]s, and its URLs are quic://host:port. The zero value is ready to use.
type QUIC struct {
	Network Network
	// ResetKey is a secret that lets a listener tell the peers of its previous run, in one round trip, that
	// their connections are gone. It must be the same across restarts. With none, they wait for a timeout.
	ResetKey *[32]byte
	// AnswerProbes makes a listener answer latency probes on its port, and tell players their public addresses.
	// A relay sets it.
	AnswerProbes bool
}

// Name returns "quic".
func (QUIC) Name() string { return quicName }

func quicConfig(incomingStreams int64) *quic.Config {
	return &quic.Config{
		// There is no keep-alive: the layer above pings, and gives up on a silent peer before this does.
		MaxIdleTimeout:       35 * time.Second,
		HandshakeIdleTimeout: handshakeTimeout / 2, // quic-go allows the whole handshake twice this
		// Every path carries packets of this size. Larger ones would save little, and a connection that has
		// grown into them stalls when its path shrinks, as when a player turns on a VPN.
		InitialPacketSize:       1200,
		DisablePathMTUDiscovery: true,
		EnableDatagrams:         true,

		// The largest window fills 160 Mbit/s at a round trip of 100 ms, and is granted only to such a flow.
		InitialStreamReceiveWindow:     128 << 10,
		InitialConnectionReceiveWindow: 128 << 10,
		MaxStreamReceiveWindow:         2 << 20,
		MaxConnectionReceiveWindow:     2 << 20,

		MaxIncomingStreams:         incomingStreams,
		MaxIncomingUniStreams:      noStreams,
		RequireStreamCreditRelease: true, // never released, so the limit is for the connection's whole life
	}
}

const noStreams = -1 // quic-go takes 0 to mean 100

// Dial connects from a socket of its own, which is closed with the connection.
func (q QUIC) Dial(ctx context.Context, rawURL string, config *tls.Config) (Conn, error) {
	conn, err := q.dial(ctx, rawURL, config)
	if err != nil {
		return nil, fmt.Errorf("dial %s: %w", rawURL, err)
	}
	return conn, nil
}

func (q QUIC) dial(ctx context.Context, rawURL string, config *tls.Config) (Conn, error) {
	u, err := url.Parse(rawURL)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(u.Port(), 10, 16)
	if err != nil || u.Scheme != "quic" || u.Hostname() == "" {
		return nil, errors.New("the URL must have the form quic://host:port")
	}
	addr, err := udpdial.Resolve(ctx, u.Hostname())
	if err != nil {
		return nil, err
	}
	socket, err := QUIC{Network: q.Network}.openSocket(udpdial.LocalAddressFor(addr))
	if err != nil {
		return nil, err
	}
	remote := net.UDPAddrFromAddrPort(netip.AddrPortFrom(addr, uint16(port)))
	session, err := socket.Dial(ctx, remote, clientTLS(config, quicALPN, u.Hostname()), quicConfig(noStreams))
	if err != nil {
		_ = socket.close()
		return nil, err
	}
	conn := newQUICConn(session, socket)
	if err := conn.openStream(); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn.asConn(), nil
}

// Listen binds a UDP address. Bound to the wildcard, it answers each peer from the address that was dialled.
func (q QUIC) Listen(address string, config *tls.Config) (Listener, error) {
	if !hasCertificate(config) {
		return nil, errors.New("listen for QUIC: the TLS configuration has no certificate")
	}
	socket, err := q.openSocket(address)
	if err != nil {
		return nil, fmt.Errorf("listen for QUIC: %w", err)
	}
	// A handshake answers a forged address with about three times its bytes. Beyond a steady trickle, addresses
	// must prove themselves first, which costs a round trip and answers with less than came in.
	unproven := rate.NewLimiter(unprovenHandshakes, unprovenHandshakes)
	socket.VerifySourceAddress = func(net.Addr) bool { return !unproven.Allow() }
	sessions, err := socket.Listen(serverTLS(config, quicALPN), quicConfig(1))
	if err != nil {
		_ = socket.close()
		return nil, fmt.Errorf("listen for QUIC: %w", err)
	}
	return &quicListener{socket: socket, sessions: sessions}, nil
}

type quicListener struct {
	socket   *quicSocket
	sessions *quic.Listener
}

func (l *quicListener) Accept() (Conn, error) {
	session, err := l.sessions.Accept(context.Background())
	if err != nil {
		return nil, err
	}
	return newQUICConn(session, nil).asConn(), nil
}

func (l *quicListener) Endpoints(host string) []Endpoint {
	return []Endpoint{{Transport: quicName, URL: endpointURL("quic", host, l.sessions.Addr(), "")}}
}

func (l *quicListener) Close() error {
	return errors.Join(l.sessions.Close(), l.socket.close())
}
