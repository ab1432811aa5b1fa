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

// maxGuests bounds a host's connections, strangers' included.
const maxGuests = 2 * hub.MaxMembers

// hostServer is the listeners and the hub behind an [Owner].
type hostServer struct {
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

func startHostServer(transports []transport.Transport, config HostConfig) (*hostServer, error) {
	address := cmp.Or(config.Address, ":0")
	hosts, err := publicHosts(address, config.PublicHosts)
	if err != nil {
		return nil, err
	}
	h := &hostServer{match: grant.Match{Instance: rand.Text()}, address: api.Relay{ID: config.Player, Run: rand.Text()}}
	if h.certificate, err = trust.NewRotating(time.Now); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	h.ctx, h.close = ctx, sync.OnceFunc(func() { h.shutDown(stop) })
	h.hub = hub.New(hub.Config{
		Verify: func(_ time.Time, token string) (grant.Pass, error) { return h.guests.Verify(ctx, token) },
	})
	for _, t := range transports {
		listener, err := t.Listen(address, &tls.Config{GetCertificate: h.certificate.GetCertificate})
		if err != nil {
			h.close()
			return nil, fmt.Errorf("host over %s: %w", t.Name(), err)
		}
		h.listeners = append(h.listeners, listener)
		for _, host := range hosts {
			h.address.Endpoints = append(h.address.Endpoints, listener.Endpoints(host)...)
		}
		h.accepting.Go(func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				h.serve(conn)
			}
		})
	}
	return h, nil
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

func (h *hostServer) serve(conn transport.Conn) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ctx.Err() != nil || h.hub.Connections() >= maxGuests {
		_ = conn.Close() // its dialler sees a lost connection, and tries again
		return
	}
	session := driver.Accept(conn, h.hub, driver.Scheduling{})
	h.serving.Go(func() { session.Serve(h.ctx) })
}

func (h *hostServer) shutDown(stop context.CancelFunc) {
	h.hub.Evict(time.Now(), h.match, pipe.ErrMatchEnded.Errorf("the owner has closed the pipe"))
	h.hub.Apply(time.Now(), h.match, grant.Rules{Ended: true}) // for a join that is under way
	h.mu.Lock()
	stop()
	h.mu.Unlock()
	h.serving.Wait()
	for _, listener := range h.listeners {
		_ = listener.Close() // every connection has ended, so nothing can be lost
	}
	h.accepting.Wait()
}

// dial connects the owner's own pipe to the hub, in memory.
func (h *hostServer) dial(context.Context) (transport.Conn, *pipe.Error) {
	near, far := net.Pipe()
	h.serve(localConn{far})
	return localConn{near}, nil
}

type localConn struct{ net.Conn }

func (c localConn) Info() transport.Info {
	return transport.Info{Transport: "local", RemoteAddr: c.RemoteAddr()}
}
