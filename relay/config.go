package relay

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"time"

	"github.com/culvert/culvert/internal/control/domain"
	"github.com/culvert/culvert/internal/engine/hub"
	"github.com/culvert/culvert/internal/web/httpserve"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
)

// DefaultPipePort is where the culvert command has a relay listen for pipes, on UDP and TCP.
const DefaultPipePort = 7772

// DefaultHold outlasts a change of network, and the restart of a relay or broker.
const DefaultHold = hub.DefaultHold

// DefaultCapacityPerCore is the number of connections, for each core, at which a relay is given no new matches. A core
// carries about that many players when half of them are in a conversation.
const DefaultCapacityPerCore = 1000

// DefaultDirectMembers is the size of the largest pipe whose members get direct paths. Each of them uploads a
// message once for every path.
const DefaultDirectMembers = 4

// Config sets up a relay. Pipes are on with BrokerURL or LocalBroker, and need RelaySecret. Rooms are on with Rooms.
type Config struct {
	// Bind is the address to listen on. Empty means all of them.
	Bind string
	// PipePort is given to every transport. Zero picks a free one.
	PipePort int
	// PublicHost is the name or address in tickets. Empty means Bind or, if that is a wildcard, the likeliest of
	// this machine's addresses, which is wrong behind a NAT.
	PublicHost string
	// PublicPort is the port in tickets, where a NAT or a load balancer leads another to PipePort.
	PublicPort int
	// Region ignores case. Empty means "default".
	Region string
	// RegionName is what players are shown. Empty means Region.
	RegionName string
	// Capacity and DrainTimeout have their defaults when zero.
	Capacity     int
	DrainTimeout time.Duration
	// Hold is how long a member whose connection ends keeps its place and its messages. The default is [DefaultHold].
	Hold time.Duration
	// DirectMembers is the size of the largest pipe whose members may have direct paths, at most 16. Zero means the
	// default, and 1 turns them off.
	DirectMembers int
	Limits        Limits
	HTTPLimits    transport.HTTPLimits
	// ID must be unique in the fleet, and the same after a restart. Empty means the public host and port.
	ID string

	// BrokerURL turns pipes on.
	BrokerURL string
	// BrokerPin recognises a broker that has no certificate. Without it, the certificate is checked against
	// BrokerRootCAs, which are the system's when nil.
	BrokerPin     string
	BrokerRootCAs *x509.CertPool
	// AllowPlaintext permits an http:// BrokerURL off loopback.
	AllowPlaintext bool
	// LocalBroker is a broker in this process, which is called in place of BrokerURL.
	LocalBroker http.Handler
	RelaySecret string

	// TLSCert and TLSKey name the PEM files of a certificate that players' authorities accept. Without them the
	// relay makes its own, which tickets pin, and on loopback serves ws://.
	TLSCert, TLSKey string
	// Domain gets a certificate, and has the pipe port serve browsers' rooms too. Tickets name the domain while it has one,
	// and otherwise PublicHost with pins. With a LocalBroker that has a domain, the relay takes that one, and serves the broker too.
	Domain transport.Domain
	// Plaintext serves ws:// off loopback too. QUIC is always encrypted.
	Plaintext bool
	// PublicPipeURL is where a TLS proxy serves the TCP pipe port, as https://host[:port][/prefix]. Tickets then name
	// it for WebSocket, and that port serves ws:// unless there is a certificate. QUIC still goes to PublicHost.
	PublicPipeURL string
	// TrustedProxies are believed about a WebSocket's address, and have no limits by address of their own.
	TrustedProxies []netip.Prefix

	// Rooms is nil for a relay without them.
	Rooms *RoomConfig

	// Transports replace the default QUIC, WebTransport and WebSocket, and are listed in tickets in this order.
	Transports []transport.Transport
	// Network opens the sockets of rooms, heartbeats and the default transports. Nil means the operating system's.
	Network transport.Network
	// Logger is [slog.Default] when nil.
	Logger *slog.Logger

	certificate *tls.Config // TLSCert and TLSKey, loaded once for every port, or nil
	domain      *domain.Manager
	brokersOwn  *tls.Certificate // of a broker that shares the pipe port
}

func (c *Config) hasBroker() bool { return c.BrokerURL != "" || c.LocalBroker != nil }

// capacity stays under the limit on connections, so that the broker turns to other relays while there is still room
// for the players of this one's matches.
func (c *Config) capacity() int {
	most := c.Limits.connections()
	return min(cmp.Or(c.Capacity, int(DefaultCapacityPerCore*cores())), most-most/10)
}

func (c *Config) network() transport.Network {
	if c.Network == nil {
		return transport.System
	}
	return c.Network
}

var errNoRelaySecret = errors.New("no relay secret: set CULVERT_RELAY_SECRET, the same on the broker and its relays")

func (c *Config) check() error {
	switch {
	case !c.hasBroker() && c.Rooms == nil:
		return errors.New("nothing to serve: give --broker for pipes, BLITZ_RELAY_CONNECTION_KEY for rooms, or both")
	case c.hasBroker() && c.RelaySecret == "":
		return errNoRelaySecret
	case c.Capacity < 0 || c.DrainTimeout < 0 || c.Hold < 0:
		return errors.New("the capacity, the hold or the drain timeout is negative: give a positive value, or 0 for the default")
	case c.DirectMembers < 0 || c.DirectMembers > hub.MaxDirectMembers:
		return fmt.Errorf("--direct-members %d is out of range: use 2 to %d, or 1 for no direct paths",
			c.DirectMembers, hub.MaxDirectMembers)
	case c.Domain.Name != "" && (c.Plaintext || c.TLSCert != "" || c.hasProxy()):
		return errors.New("--domain gets a certificate by itself: leave out --tls-cert, --plaintext and any proxy's URL")
	case c.Domain.Name != "" && !c.hasBroker() && !c.Rooms.Web:
		return errors.New("--domain has no port to serve: give --broker for pipes, or --web-port 443 for browsers' rooms")
	case (c.TLSCert == "") != (c.TLSKey == ""):
		return errors.New("a TLS certificate and its key go together: give both files or neither")
	}
	if err := cmp.Or(c.Limits.check(), httpserve.Limits(c.HTTPLimits).Check(), checkProxyURL("--public-pipe-url", c.PublicPipeURL)); err != nil {
		return err
	}
	if err := pipe.CheckName(c.Region); c.Region != "" && err != nil {
		return fmt.Errorf("the region %w", err)
	}
	if err := pipe.CheckName(c.ID); c.ID != "" && err != nil {
		return fmt.Errorf("the relay id %w", err)
	}
	if err := cmp.Or(checkPort("pipe", c.PipePort), checkPort("public", c.PublicPort)); err != nil || c.Rooms == nil {
		return err
	}
	return c.Rooms.check()
}
