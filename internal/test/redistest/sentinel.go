package redistest

import (
	"context"
	"fmt"
	"net/url"
	"strconv"
	"testing"
)

const masterName = "culvert"

// Sentinel is a master, its replica and one Sentinel that watches them.
type Sentinel struct {
	// Master is the current master. Replica is nil after a failover.
	Master, Replica *Server
	watcher         *Server
}

// StartSentinel returns once the replica is in step.
func StartSentinel(t testing.TB, options Options) *Sentinel {
	t.Helper()
	access := newAccess(t, options)
	master := start(t, access, nil)
	replica := start(t, access, []string{fmt.Sprintf("replicaof %s %d", host, master.port)})
	// Sentinel looks for replicas as it starts, and then only every ten seconds.
	await(t, "the replica to connect", func() bool {
		return replica.says("master_link_status:up", "info", "replication")
	})
	settings := []string{fmt.Sprintf("sentinel monitor %s %s %d 1", masterName, host, master.port)}
	if options.Password != "" {
		settings = append(settings, fmt.Sprintf("sentinel auth-pass %s %q", masterName, options.Password))
	}
	return &Sentinel{Master: master, Replica: replica, watcher: start(t, access, settings, "--sentinel")}
}

// URL is what a broker needs to use the deployment.
func (s *Sentinel) URL() string {
	access, query := s.watcher.access, url.Values{}
	if access.password != "" {
		query.Set("sentinel_password", access.password)
	}
	return access.url("+sentinel", s.watcher.Address(), "/"+masterName, query)
}

// Flush removes every key.
func (s *Sentinel) Flush() { s.Master.Flush() }

// Failover has Sentinel promote the replica, which has all that was written before the call, and then kills the
// old master. It works once.
func (s *Sentinel) Failover() {
	t := s.watcher.t
	t.Helper()
	// Replication keeps order, so the replica has every earlier write once it has this one.
	const marker = "redistest:failover"
	check(t, s.Master.client.Set(context.Background(), marker, "sent", patience).Err())
	await(t, "the replica to catch up", func() bool { return s.Replica.says("sent", "get", marker) })
	await(t, "Sentinel to start a failover", func() bool {
		return s.watcher.says("OK", "sentinel", "failover", masterName)
	})
	await(t, "Sentinel to promote the replica", func() bool {
		return s.watcher.says(strconv.Itoa(s.Replica.port), "sentinel", "get-master-addr-by-name", masterName)
	})
	s.Master.Stop()
	s.Master, s.Replica = s.Replica, nil
}
