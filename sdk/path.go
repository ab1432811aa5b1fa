package sdk

import (
	"fmt"
	"time"

	"github.com/culvert/culvert/internal/driver"
)

// Path is the way that unreliable and sequenced messages and new streams take to a member. Reliable messages always
// go through the relay.
type Path uint8

const (
	// PathRelay is through the relay, or through the owner of a hosted pipe.
	PathRelay Path = iota
	// PathDirect is straight to the member, which knows this player's address.
	PathDirect
)

func (p Path) String() string {
	switch p {
	case PathRelay:
		return "relay"
	case PathDirect:
		return "direct"
	}
	return fmt.Sprintf("path(%d)", uint8(p))
}

// Stats describes a connection under a pipe, which other pipes may share.
type Stats struct {
	// Transport is the name of the transport in use, or empty while there is no connection.
	Transport string
	// Sealed says that small unreliable and sequenced messages travel as sealed datagrams now, beside the transport.
	Sealed bool
	// Path says whether the far end of the connection is the relay or a member.
	Path Path
	// PathErr, from [Pipe.StatsTo], is why the last try at a direct path failed or ended, while there is none.
	PathErr error
	// RTT is the smoothed round trip to the far end, or 0 until it has been measured.
	RTT time.Duration
	// QueueDelay is how much of the latest round trip was spent queueing on the way out. When it stays high, more is
	// being sent than the link carries.
	QueueDelay time.Duration
	// Loss is the share of packets sent that were lost since the connection began, from 0 to 1. It is 0 where the
	// transport cannot tell.
	Loss float64
	// RecentLoss is the same for about the last second of sending on a sealed path. Without one it equals Loss.
	RecentLoss float64
	// Drops counts the messages that this end has discarded, by reason. "stale" and "backlog" are those that waited
	// too long or were pushed out of a queue. For those that the relay dropped, see [Event.Missed].
	Drops map[string]uint64
}

// Stats describes the pipe's connection to its relay now.
func (p *Pipe) Stats() Stats { return p.StatsTo("") }

// StatsTo describes the connection that carries unreliable messages to a member: its direct path, or else the
// connection to the relay.
func (p *Pipe) StatsTo(player string) Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.channel == nil {
		return Stats{}
	}
	stats := statsOf(p.channel.conn.live.Load())
	if m := p.members[player]; m != nil && m.pair != nil {
		if stats.PathErr = m.pair.path.failure(); m.Path == PathDirect {
			stats = statsOf(m.pair.link.Conn)
			stats.Path = PathDirect
		}
	}
	return stats
}

func statsOf(conn *driver.Conn) Stats {
	sealed, loss := conn.Loss()
	return Stats{
		Transport: conn.Transport.Info().Transport, Sealed: sealed, RTT: conn.RTT(), QueueDelay: conn.QueueDelay(),
		Loss: loss.Total, RecentLoss: loss.Recent, Drops: conn.Outbox.Drops.Counts().ByName(),
	}
}
