package transport

import (
	"cmp"
	"net/netip"
	"time"

	"github.com/culvert/culvert/internal/limit"
)

// Limits bound what strangers can take of a listener before they have a connection. A zero means the default, and
// so does a nil *Limits. A relay sets them.
type Limits struct {
	// MaxHandshakes in progress is 4,096 by default, or fewer under a memory limit. Past it the oldest over TCP is
	// closed, and a new one over QUIC refused.
	MaxHandshakes int
	// MaxHandshakesPerAddress is 256 by default. It bounds those in progress from one IPv4 address or IPv6 /64, and
	// those begun in a burst. The default spares loopback.
	MaxHandshakesPerAddress int
	// MaxHandshakesPerSecond is 250 for each processor by default.
	MaxHandshakesPerSecond int
	// MaxHeaderBytes and HTTPTimeout are as in [HTTPLimits].
	MaxHeaderBytes int
	HTTPTimeout    time.Duration
	// TrustedProxies have no limits of their own, and a WebSocket's address is the one in their X-Forwarded-For.
	TrustedProxies []netip.Prefix
	// Refused, if set, is told the flag's name for each refusal, such as "max-handshakes". It must not block.
	Refused func(limit string)
}

// HTTPLimits bound what clients can take of each HTTP port of a broker or relay. A zero means the default.
type HTTPLimits struct {
	// MaxConnections is 16,384 by default, or fewer under a memory limit. Past it the one that has gone longest
	// without a request is closed.
	MaxConnections int
	// MaxConnectionsPerAddress is 1,000 by default, or half of MaxConnections if that is less. An IPv6 /64 is one
	// address. The default spares loopback.
	MaxConnectionsPerAddress int
	// MaxHandshakesPerSecond is for a broker that serves TLS, and 250 for each processor by default. After a burst of
	// MaxConnectionsPerAddress, one address may have a quarter of it.
	MaxHandshakesPerSecond int
	// MaxHeaderBytes is 16 KiB by default, and MaxBodyBytes 1 MiB.
	MaxHeaderBytes, MaxBodyBytes int
	// Timeout is 15 s by default. A request must arrive within it, and its headers within a third of it.
	Timeout time.Duration
}

func (l *Limits) orZero() Limits { return *cmp.Or(l, &Limits{}) }

func (l Limits) handshakes() limit.Handshaking {
	return limit.Handshaking{
		Most: l.MaxHandshakes, MostPerAddress: l.MaxHandshakesPerAddress, MostPerSecond: l.MaxHandshakesPerSecond,
		TrustedProxies: l.TrustedProxies, Refused: l.Refused,
	}
}
