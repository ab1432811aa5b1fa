package transport

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"time"

	"github.com/quic-go/quic-go"

	"github.com/culvert/culvert/internal/net/netaddr"
)

const (
	quicName = "quic"
	quicALPN = "culvert"
	// Every path carries packets of this size. Larger ones would save little, and a connection that has
	// grown into them stalls when its path shrinks, as when a player turns on a VPN.
	packetSize = 1200
)

// QUIC carries a connection as one QUIC stream, opened by the dialler, and QUIC datagrams. Its connections are
// [DatagramConn]s, and its URLs are quic://host:port. The zero value is ready to use.
type QUIC struct {
	Network Network
	// ResetKey is a secret that lets a listener tell the peers of its previous run, in one round trip, that
	// their connections are gone. It must be the same across restarts. With none, they wait for a timeout.
	ResetKey *[32]byte
	// WebTransport makes a listener take [WebTransport] too, on the same port, and list an endpoint for it.
	WebTransport bool
}

// Name returns "quic".
func (QUIC) Name() string { return quicName }

func quicConfig(incomingStreams int64) *quic.Config {
	return &quic.Config{
		// There is no keep-alive: the layer above pings within 15 s, and gives up on a silent peer before this does.
		MaxIdleTimeout:          50 * time.Second,
		HandshakeIdleTimeout:    handshakeTimeout / 2, // quic-go allows the whole handshake twice this
		InitialPacketSize:       packetSize,
		DisablePathMTUDiscovery: true,
		EnableDatagrams:         true,

		// The largest window fills 160 Mbit/s at a round trip of 100 ms, and is granted only to such a flow.
		InitialStreamReceiveWindow:     128 << 10,
		InitialConnectionReceiveWindow: 128 << 10,
		MaxStreamReceiveWindow:         2 << 20,
		MaxConnectionReceiveWindow:     2 << 20,

		MaxIncomingStreams:         incomingStreams,
		MaxIncomingUniStreams:      noStreams,
		RequireStreamCreditRelease: true, // only HTTP/3 releases any, so plain QUIC's limit is for life
	}
}

const noStreams = -1 // quic-go takes 0 to mean 100

// Dial connects from a socket of its own, which is closed with the connection.
func (q QUIC) Dial(ctx context.Context, rawURL string, config *tls.Config) (Conn, error) {
	conn, err := q.dial(ctx, rawURL, config)
	if err != nil {
		return nil, fmt.Errorf("dial %s: %w", rawURL, nameRefusal(err))
	}
	return conn, nil
}

func (q QUIC) dial(ctx context.Context, rawURL string, config *tls.Config) (Conn, error) {
	conn, err := dialQUIC(ctx, q.Network, "quic", rawURL, config, quicALPN, quicConfig(noStreams))
	if err != nil {
		return nil, err
	}
	if err := conn.open(conn.session.OpenStream()); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn.asConn(), nil
}

// dialQUIC returns a connection with no stream yet.
func dialQUIC(
	ctx context.Context, network Network, scheme, rawURL string, config *tls.Config, protocol string, settings *quic.Config,
) (*quicConn, error) {
	u, err := url.Parse(rawURL)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(u.Port(), 10, 16)
	if err != nil || u.Scheme != scheme || u.Hostname() == "" {
		return nil, fmt.Errorf("the URL must have the form %s://host:port", scheme)
	}
	addr, err := netaddr.Resolve(ctx, u.Hostname())
	if err != nil {
		return nil, err
	}
	packets, err := orSystem(network).ListenPacket(netaddr.LocalAddressFor(addr))
	if err != nil {
		return nil, err
	}
	socket := newQUICSocket(packets, ListenOptions{})
	remote := net.UDPAddrFromAddrPort(netip.AddrPortFrom(addr, uint16(port)))
	session, err := socket.Dial(ctx, remote, clientTLS(config, protocol, u.Hostname()), settings)
	if err != nil {
		_ = socket.close()
		return nil, nameTimeout(ctx, orSystem(network), remote, err)
	}
	return newQUICConn(session, socket), nil
}
