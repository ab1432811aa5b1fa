package redistest

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/culvert/culvert/internal/test/testneed"
)

const clusterSize, hashSlots = 3, 16384

// Cluster is three masters with no replicas.
type Cluster struct{ Masters []*Server }

// StartCluster returns once every master serves its slots.
func StartCluster(t testing.TB, options Options) *Cluster {
	t.Helper()
	ctx, access, c := context.Background(), newAccess(t, options), new(Cluster)
	for i := range clusterSize {
		busPort := testneed.Port(t)
		master := start(t, access, []string{"cluster-enabled yes", fmt.Sprint("cluster-port ", busPort)})
		first, last := i*hashSlots/clusterSize, (i+1)*hashSlots/clusterSize-1
		check(t, master.client.Do(ctx, "cluster", "addslotsrange", first, last).Err())
		// Masters that share an epoch raise it as they meet, and may so take back a slot that a test has just moved.
		check(t, master.client.Do(ctx, "cluster", "set-config-epoch", i+1).Err())
		for _, earlier := range c.Masters {
			check(t, earlier.client.Do(ctx, "cluster", "meet", host, master.port, busPort).Err())
		}
		c.Masters = append(c.Masters, master)
	}
	for _, master := range c.Masters {
		await(t, "the cluster to form", func() bool { return master.says("cluster_state:ok", "cluster", "info") })
	}
	return c
}

// URL is what a broker needs to use the cluster.
func (c *Cluster) URL() string {
	var addresses []string
	for _, master := range c.Masters {
		addresses = append(addresses, master.Address())
	}
	return c.Masters[0].access.url("+cluster", strings.Join(addresses, ","), "", url.Values{})
}

// Flush removes every key.
func (c *Cluster) Flush() {
	for _, master := range c.Masters {
		master.Flush()
	}
}
