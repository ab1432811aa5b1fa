package main

import (
	"github.com/spf13/pflag"

	"github.com/culvert/culvert/broker"
	"github.com/culvert/culvert/internal/limit/limitflag"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/relay"
)

func registerRelayLimits(flags *pflag.FlagSet, l *relay.Limits) {
	flags.IntVar(&l.MaxPipeConnections, limitflag.Connections, 0,
		"most `CONNECTIONS` for pipes (default 100000, or what fits in memory)")
	flags.IntVar(&l.MaxConnectionsPerAddress, limitflag.ConnectionsPerAddress, 0,
		"most `CONNECTIONS` from one IPv4 address or IPv6 /64 (default up to 1000, and none for loopback)")
	flags.IntVar(&l.MaxHandshakes, limitflag.Handshakes, 0,
		"most `HANDSHAKES` in progress on a port (default 4096, or what fits in memory)")
	flags.IntVar(&l.MaxHandshakesPerAddress, limitflag.HandshakesPerAddress, 0,
		"most `HANDSHAKES` at once from one address (default 256, and none for loopback)")
	flags.IntVar(&l.MaxHandshakesPerSecond, limitflag.HandshakesPerSecond, 0,
		"most `HANDSHAKES` a second on a port (default 250 for each processor)")
	flags.IntVar(&l.MaxAppShare, limitflag.AppShare, 0,
		"`PERCENT` of --capacity that one app may have (default 80 with several apps, counting rooms as one; otherwise 100, no limit)")
	flags.IntVar(&l.MaxMembersPerPipe, limitflag.Members, 0,
		"most `MEMBERS` in a pipe (default and at most 1024)")
	flags.IntVar(&l.MaxPipesPerConnection, limitflag.Pipes, 0,
		"most `PIPES` on a connection (default and at most 256)")
	flags.IntVar(&l.MaxStreamsPerConnection, limitflag.Streams, 0,
		"most `STREAMS` that a connection has opened (default and at most 64)")
	flags.IntVar(&l.MaxMemberBytesPerSecond, limitflag.BytesPerSecond, 0,
		"most `BYTES` a second from one member of a pipe (default 500000000)")
	flags.IntVar(&l.MaxQueuedBytes, limitflag.QueuedBytes, 0,
		"most `BYTES` of waiting messages (default a quarter of memory, up to 1 GiB; at least 4 MiB)")
	flags.IntVar(&l.MaxQueuedBytesPerConnection, limitflag.QueuedBytesPerConnection, 0,
		"most of those `BYTES` from one connection (default up to 64 MiB; at least 2 MiB)")
}

func registerBrokerLimits(flags *pflag.FlagSet, l *broker.Limits) {
	flags.IntVar(&l.MaxAppRequestsPerSecond, "max-app-requests-per-second", 0,
		"most `REQUESTS` a second from one app, where each ticket counts as one (default 2000)")
	flags.IntVar(&l.MaxAppRequestsInProgress, "max-app-requests-in-progress", 0,
		"most `REQUESTS` of one app that are being answered (default 1000)")
	flags.IntVar(&l.MaxAppMatchesPerSecond, "max-app-matches-per-second", 0,
		"most new `MATCHES` a second for one app (default 200)")
	flags.IntVar(&l.MaxAppOrders, "max-app-orders", 0,
		"most `ORDERS` (kicks, mutes, hearing lists, ends, lookups) of one app that wait for one relay (default 1024, at most 2048)")
	flags.Float64Var(&l.AddressLimitScale, "address-limit-scale", 0,
		"`FACTOR` on the limits by address of routes that take no key (default 1)")
}

func registerHTTPLimits(flags *pflag.FlagSet, l *transport.HTTPLimits) {
	flags.IntVar(&l.MaxConnections, limitflag.HTTPConnections, 0,
		"most `CONNECTIONS` to an HTTP port (default 16384, or what fits in memory)")
	flags.IntVar(&l.MaxConnectionsPerAddress, limitflag.HTTPConnectionsPerAddress, 0,
		"most of those `CONNECTIONS` from one address (default up to 1000, and none for loopback)")
	flags.IntVar(&l.MaxHandshakesPerSecond, limitflag.HTTPHandshakesPerSecond, 0,
		"most TLS `HANDSHAKES` a second to the broker (default 250 for each processor)")
	flags.IntVar(&l.MaxHeaderBytes, limitflag.HeaderBytes, 0,
		"most `BYTES` of a request's headers (default 16384)")
	flags.IntVar(&l.MaxBodyBytes, limitflag.BodyBytes, 0,
		"most `BYTES` of a request's body (default 1048576)")
	flags.DurationVar(&l.Timeout, limitflag.HTTPTimeout, 0, "how long a request may take to arrive; its headers get a third (default 15s)")
}
