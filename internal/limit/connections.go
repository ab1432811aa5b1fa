package limit

import (
	"net/netip"
	"sync"

	"github.com/culvert/culvert/internal/limit/limitflag"
)

// ConnectionCount counts the connections of one service, on all of its transports. It is safe for concurrent use.
type ConnectionCount struct {
	name    string
	most    int
	refused limitflag.Refused

	mu        sync.Mutex
	total     int
	byAddress addressCounts
}

// NewConnectionCount takes the limit on the total and its name. A most of zero bounds only each address.
func NewConnectionCount(name string, most int, perAddress PerAddress, refused limitflag.Refused) *ConnectionCount {
	return &ConnectionCount{name: name, most: most, refused: refused, byAddress: addressCounts{PerAddress: perAddress}}
}

// Add counts a connection, or reports and names the limit that refuses it.
func (c *ConnectionCount) Add(addr netip.Addr) (refusedBy string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.byAddress.Full(addr):
		refusedBy = limitflag.ConnectionsPerAddress
	case c.most > 0 && c.total >= c.most:
		refusedBy = c.name
	default:
		c.total++
		c.byAddress.Add(addr, 1)
		return ""
	}
	c.refused.By(refusedBy)
	return refusedBy
}

// Remove takes the address that Add was given, even if the connection has moved since.
func (c *ConnectionCount) Remove(addr netip.Addr) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.total--
	c.byAddress.Add(addr, -1)
}

// Len is the number of connections.
func (c *ConnectionCount) Len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.total
}
