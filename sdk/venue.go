package sdk

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/internal/driver"
	"github.com/culvert/culvert/internal/engine/hub"
	"github.com/culvert/culvert/internal/net/netaddr"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/sdk/internal/guestlist"
)

// maxGuests bounds a venue's connections, strangers' included.
const maxGuests = 2 * hub.MaxMembers

// venue is the listeners and the hub behind an [Owner].
type venue struct {
	hub         *hub.Hub
	guests      guestlist.List
	match       grant.Match
	address     api.Relay
	certificate *trust.Rotating
	listeners   []transport.Listener
	close       func()

	ctx       context.Context
	accepting sync.WaitGroup
	mu        sync.Mutex // orders the start of a connection against the close that waits for it
	serving   sync.WaitGroup
}

func openVenue(transports []transport.Transport, config HostConfig) (*venue, error) {
	address := cmp.Or(config.Address, ":0")
	hosts, err := publicHosts(address, config.PublicHosts)
	if err != nil {
		return nil, err
	}
	v := &venue{match: grant.Match{Instance: rand.Text()}, address: api.Relay{ID: config.Player, Run: rand.Text()}}
	if v.certificate, err = trust.NewRotating(time.Now); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	v.ctx, v.close = ctx, sync.OnceFunc(func() { v.shutDown(stop) })
	v.hub = hub.New(hub.Config{
		Verify: func(_ time.Time, token string) (grant.Pass, error) { return v.guests.Verify(ctx, token) },
	})
	for _, t := range transports {
		listener, err := t.Listen(address, &tls.Config{GetCertificate: v.certificate.GetCertificate})
		if err != nil {
			v.close()
			return nil, fmt.Errorf("host over %s: %w", t.Name(), err)
		}
		v.listeners = append(v.listeners, listener)
		for _, host := range hosts {
			v.address.Endpoints = append(v.address.Endpoints, listener.Endpoints(host)...)
		}
		v.accepting.Go(func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				v.serve(conn)
			}
		})
	}
	return v, nil
}

func publicHosts(address string, given []string) ([]string, error) {
	bind, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, fmt.Errorf("HostConfig.Address must be a host and port: %w", err)
	}
	hosts := append([]string{}, given...)
	if len(hosts) == 0 {
		hosts = []string{""}
	}
	for i := 0; i < len(hosts) && err == nil; i++ {
		hosts[i], err = netaddr.PublicHost(hosts[i], bind, slog.New(slog.DiscardHandler))
	}
	return hosts, err
}

func (v *venue) serve(conn transport.Conn) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.ctx.Err() != nil || v.hub.Connections() >= maxGuests {
		_ = conn.Close() // its dialler sees a lost connection, and tries again
		return
	}
	session := driver.Accept(conn, v.hub, driver.Scheduling{})
	v.serving.Go(func() { session.Serve(v.ctx) })
}

func (v *venue) shutDown(stop context.CancelFunc) {
	v.hub.Evict(time.Now(), v.match, pipe.ErrMatchEnded.Errorf("the owner has closed the pipe"))
	v.hub.Apply(time.Now(), v.match, grant.Rules{Ended: true}) // for a join that is under way
	v.mu.Lock()
	stop()
	v.mu.Unlock()
	v.serving.Wait()
	for _, listener := range v.listeners {
		_ = listener.Close() // every connection has ended, so nothing can be lost
	}
	v.accepting.Wait()
}

// dial connects the owner's own pipe to the hub, in memory.
func (v *venue) dial(context.Context) (transport.Conn, *pipe.Error) {
	near, far := net.Pipe()
	v.serve(localConn{far})
	return localConn{near}, nil
}

type localConn struct{ net.Conn }

func (c localConn) Info() transport.Info {
	return transport.Info{Transport: "local", RemoteAddr: c.RemoteAddr()}
}
