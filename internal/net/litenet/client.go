package litenet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/culvert/culvert/internal/net/litenet/wire"
	"github.com/culvert/culvert/internal/net/netaddr"
	"github.com/culvert/culvert/internal/net/network"
	"github.com/culvert/culvert/internal/net/shard"
	"github.com/culvert/culvert/internal/net/udp"
)

const (
	connectTries    = 11
	connectInterval = 500 * time.Millisecond
	clientBatch     = 16
)

// Errors from Dial.
var (
	ErrRejected        = errors.New("connection rejected: the key is wrong, or the server is full")
	ErrInvalidProtocol = errors.New("the server speaks another version of LiteNetLib")
	ErrNoAnswer        = errors.New("no answer")
)

// DialConfig describes a connection to make.
type DialConfig struct {
	Address, Key string
	Network      network.Network // nil means the operating system's
}

// Client is a connection with a socket and a goroutine of its own. Close it, then wait for Done.
type Client struct {
	*Peer
	done chan struct{}
}

// Done is closed when the connection has ended, Closed has returned and the socket is free.
func (c *Client) Done() <-chan struct{} { return c.done }

// Dial connects to a server, and calls accept for the connection's Session before it returns. The context governs
// only the handshake, which gives up by itself after 5.5 s.
func Dial(ctx context.Context, config DialConfig, accept func(*Peer) Session) (*Client, error) {
	client, err := dial(ctx, config, accept)
	if err != nil {
		return nil, fmt.Errorf("dial %s: %w", config.Address, err)
	}
	return client, nil
}

func dial(ctx context.Context, config DialConfig, accept func(*Peer) Session) (*Client, error) {
	if len(config.Key) > wire.MaxKey {
		return nil, errKeyTooLong
	}
	server, err := resolve(ctx, config.Address)
	if err != nil {
		return nil, err
	}
	sockets, err := udp.Listen(config.Network, netaddr.LocalAddressFor(server.Addr()), 1)
	if err != nil {
		return nil, err
	}
	s := newDriver(newClientEnvironment(), sockets[0], clientBatch, false)
	s.role = clientRole{s}
	identity, err := handshake(ctx, s, server, config.Key)
	if err != nil {
		s.socket.Close()
		return nil, err
	}
	client := &Client{Peer: newPeer(time.Now(), s.env, identity, server), done: make(chan struct{})}
	s.attach(client.Peer, server, netip.Addr{})
	client.session = accept(client.Peer)
	go func() {
		defer close(client.done)
		defer s.socket.Close()
		if s.Run() != nil {
			s.evict(time.Now(), client.Peer, (*conn).end, ReasonShutdown)
		}
	}()
	return client, nil
}

var loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// resolve prefers IPv4, which every relay serves. A wildcard means this machine.
func resolve(ctx context.Context, address string) (netip.AddrPort, error) {
	host, service, err := net.SplitHostPort(address)
	if err != nil {
		return netip.AddrPort{}, err
	}
	port, err := net.DefaultResolver.LookupPort(ctx, "udp", service)
	if err != nil {
		return netip.AddrPort{}, err
	}
	addr, err := netaddr.Resolve(ctx, cmp.Or(host, "0.0.0.0"))
	if addr.IsUnspecified() {
		addr = loopback4
	}
	return netip.AddrPortFrom(addr, uint16(port)), err
}

func handshake(ctx context.Context, s *driver, server netip.AddrPort, key string) (wire.Identity, error) {
	defer context.AfterFunc(ctx, s.socket.Wake)()
	s.remote = server
	connectTime := wire.Ticks(time.Now())
	request := wire.AppendConnectRequest(nil, connectTime, server.Addr(), key)
	in := []udp.Packet{{Data: make([]byte, shard.ReadBuffer)}} // one, to leave what follows the answer for the connection
	for range connectTries {
		if err := ctx.Err(); err != nil {
			return wire.Identity{}, err
		}
		s.packer.emit(request)
		s.Flush()
		for retry := time.Now().Add(connectInterval); ctx.Err() == nil && time.Now().Before(retry); {
			n, err := s.socket.ReadBatch(in, retry)
			if err != nil {
				return wire.Identity{}, err
			}
			switch answer := wire.Packet(in[0].Data); {
			case n == 0 || in[0].Remote != server || !answer.Valid():
			case answer.Kind() == wire.ConnectAccept && answer.Identity().ConnectTime == connectTime:
				return answer.Identity(), nil
			case answer.Kind() == wire.Disconnect && answer.ConnectTime() == connectTime:
				s.packer.emit(wire.AppendStart(nil, wire.ShutdownOk, 0))
				s.Flush()
				return wire.Identity{}, ErrRejected
			case answer.Kind() == wire.InvalidProtocol:
				return wire.Identity{}, ErrInvalidProtocol
			}
		}
	}
	return wire.Identity{}, cmp.Or(ctx.Err(), ErrNoAnswer)
}

// clientRole ignores unknown addresses, and stops the shard with its one connection.
type clientRole struct{ shard *driver }

func (r clientRole) intercept(_ time.Time, _ wire.Packet, p *Peer) bool {
	if p == nil {
		r.shard.env.drops.Add(dropUnknownPeer)
	}
	return p == nil
}

func (r clientRole) forget(time.Time, *Peer) { r.shard.Stop() }
