package transport

import "time"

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
