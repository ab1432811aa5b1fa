package relay

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/culvert/culvert/internal/limit"
)

// Where the culvert command has a relay listen for rooms: Blitz Relay's own ports.
const (
	DefaultRoomPort     = 7770
	DefaultRoomHTTPPort = 7771
)

// RoomConfig sets up rooms. ConnectionKey is required, and so is AdminToken unless HTTP is off.
type RoomConfig struct {
	// ConnectionKey is what a game must send when it connects.
	ConnectionKey string
	// Port is for rooms, on UDP, and HTTPPort for their API. Zero picks a free one.
	Port, HTTPPort int
	DisableHTTP    bool
	AdminToken     string
	// Web lets browsers into rooms, by WebSocket on the TCP port WebPort. Zero picks a free one. It serves wss://
	// with Config.TLSCert, and otherwise ws://.
	Web     bool
	WebPort int
	// PublicWebURL is where a TLS proxy serves WebPort, as https://host[:port][/prefix]. Pages are then sent there.
	PublicWebURL string
	// CORSFile names a JSON file that narrows which pages may call the API. Without it, any may.
	CORSFile string
	// ClientDetails is how much the API tells of clients: "Ids" (the default), "IpAddresses" or "IpEndpoints".
	ClientDetails string
	Limits        RoomLimits
	// DrainTimeout is how long a relay that is shutting down waits for the rooms in use, if that is longer than its matches
	// take. Rooms cannot move, so stopping ends them.
	DrainTimeout time.Duration
}

// RoomLimits bound what games can ask of a relay. A zero field takes its value from [DefaultRoomLimits].
type RoomLimits struct {
	MaxConnections, MaxRooms int
	// Timeout is how long a connection may be silent, and RoleTimeout how long it may be in no room.
	Timeout, RoleTimeout time.Duration
	// MaxFailedJoins is how many refused requests close a connection.
	MaxFailedJoins int
	// MaxMessageSize is the longest reliable message, header included. A longer one closes its sender.
	MaxMessageSize int
	// MaxMetadataSize is the most bytes in one room's metadata keys and values.
	MaxMetadataSize int
	// ClientBytesPerSecond is the most unreliable and sequenced data from one client. The rest is dropped.
	ClientBytesPerSecond int
	// DropBacklog is the number of reliable packets waiting for a recipient at which its unreliable data is
	// dropped. Past CloseBacklog a client is closed. A host never is: each client is paused, and has
	// its unreliable data dropped, by its own share of the host's backlog.
	DropBacklog, CloseBacklog int

	// MaxPipePlayers and MaxPipes cap the tickets that one room hands out, which may say "direct" only with
	// AllowDirect.
	MaxPipePlayers, MaxPipes int
	AllowDirect              bool
}

// DefaultRoomLimits has Blitz Relay's values where it has any, and otherwise ones well above what games use.
// MaxConnections is lower where the Go runtime's memory limit has no room for it.
func DefaultRoomLimits() RoomLimits { return RoomLimits{}.orDefaults() }

func (l RoomLimits) orDefaults() RoomLimits {
	return RoomLimits{
		MaxConnections:       cmp.Or(l.MaxConnections, limit.Fit(100_000, 128<<10)),
		MaxRooms:             cmp.Or(l.MaxRooms, 50_000),
		Timeout:              cmp.Or(l.Timeout, 30*time.Second),
		RoleTimeout:          cmp.Or(l.RoleTimeout, time.Minute),
		MaxFailedJoins:       cmp.Or(l.MaxFailedJoins, 20),
		MaxMessageSize:       cmp.Or(l.MaxMessageSize, 2048*1340+4), // the most that the original forwards, from a host
		MaxMetadataSize:      cmp.Or(l.MaxMetadataSize, 16<<10),
		ClientBytesPerSecond: cmp.Or(l.ClientBytesPerSecond, 1<<20),
		DropBacklog:          cmp.Or(l.DropBacklog, 256),
		CloseBacklog:         cmp.Or(l.CloseBacklog, 2048),
		MaxPipePlayers:       cmp.Or(l.MaxPipePlayers, 64),
		MaxPipes:             cmp.Or(l.MaxPipes, 8),
		AllowDirect:          l.AllowDirect,
	}
}

func (c *RoomConfig) limits() RoomLimits {
	if c == nil {
		return DefaultRoomLimits()
	}
	return c.Limits.orDefaults()
}

func (c *RoomConfig) check() error {
	l := c.Limits
	switch {
	case c.ConnectionKey == "":
		return errors.New("no connection key for rooms: set BLITZ_RELAY_CONNECTION_KEY")
	case c.AdminToken == "" && !c.DisableHTTP:
		return errors.New("no admin token for the room API: set BLITZ_RELAY_HTTP_ADMIN_TOKEN, or pass --disable-http")
	case min(l.MaxConnections, l.MaxRooms, l.MaxFailedJoins, l.MaxMessageSize, l.MaxMetadataSize, l.ClientBytesPerSecond,
		l.DropBacklog, l.CloseBacklog, l.MaxPipePlayers, l.MaxPipes) < 0 || min(l.Timeout, l.RoleTimeout) < 0:
		return errors.New("a room limit is negative: give a positive value, or 0 for the default")
	}
	return errors.Join(checkPort("room", c.Port), checkPort("room HTTP", c.HTTPPort), checkPort("web", c.WebPort),
		checkProxyURL("--public-web-url", c.PublicWebURL))
}

func checkPort(name string, port int) error {
	if port < 0 || port > 65535 {
		return fmt.Errorf("%s port %d is out of range: use 0 to 65535", name, port)
	}
	return nil
}
