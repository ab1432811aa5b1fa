package simnet

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"
)

const (
	acceptBacklog = 4096
	synTimeout    = time.Second
)

type tcpListener struct {
	host    *Host
	local   netip.AddrPort
	changed *sync.Cond
	closed  bool
	backlog []*tcpConn
}

// Listen binds a TCP address.
func (h *Host) Listen(address string) (net.Listener, error) {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	local, err := h.bindAddress(address)
	if err != nil {
		return nil, opError("listen", "tcp", err)
	}
	if h.listeners[local.Port()] != nil {
		return nil, opError("listen", "tcp", syscall.EADDRINUSE)
	}
	l := &tcpListener{host: h, local: local, changed: sync.NewCond(&h.network.mu)}
	h.listeners[local.Port()] = l
	return l, nil
}

func (l *tcpListener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.local) }

func (l *tcpListener) Accept() (net.Conn, error) {
	l.host.network.mu.Lock()
	defer l.host.network.mu.Unlock()
	for len(l.backlog) == 0 {
		if l.closed {
			return nil, opError("accept", "tcp", net.ErrClosed)
		}
		l.changed.Wait()
	}
	c := l.backlog[0]
	l.backlog[0], l.backlog = nil, l.backlog[1:]
	return c, nil
}

func (l *tcpListener) Close() error {
	l.host.network.mu.Lock()
	defer l.host.network.mu.Unlock()
	if l.closed {
		return opError("close", "tcp", net.ErrClosed)
	}
	l.close()
	return nil
}

func (l *tcpListener) close() {
	delete(l.host.listeners, l.local.Port())
	for _, c := range l.backlog {
		c.abort()
		c.close()
	}
	l.closed, l.backlog = true, nil
	l.changed.Broadcast()
}

// Dial connects to a TCP address in one round trip. A closed port refuses; an address that no host has, or a
// link that is down, leaves it waiting for the context.
func (h *Host) Dial(ctx context.Context, address string) (net.Conn, error) {
	remote, err := parseAddress(address)
	if err != nil {
		return nil, opError("dial", "tcp", err)
	}
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	if h.network.closed {
		return nil, opError("dial", "tcp", net.ErrClosed)
	}
	target, source := h.route(remote.Addr())
	c := newTCPConn(h, netip.AddrPortFrom(source, h.freePort()), remote)
	defer context.AfterFunc(ctx, c.wakeWaiters)()
	c.sendSYN(target)
	for {
		switch {
		case ctx.Err() != nil:
			err = ctx.Err()
		case c.closed:
			err = net.ErrClosed
		case c.broken != nil:
			err = c.broken
		case c.established:
			return c, nil
		default:
			c.changed.Wait()
			continue
		}
		c.abort()
		c.close()
		return nil, opError("dial", "tcp", err)
	}
}

func (c *tcpConn) sendSYN(target *Host) {
	if c.broken != nil {
		return
	}
	n := c.host.network
	n.send(&packet{
		kind: tcpSegment, from: c.host, to: target,
		arrive:  func() { target.answerSYN(c) },
		dropped: func() { n.after(synTimeout, func() { c.sendSYN(target) }) },
	})
}

func (h *Host) answerSYN(dialler *tcpConn) {
	if dialler.broken != nil {
		return
	}
	l := h.listeners[dialler.remote.Port()]
	if l == nil || !covers(l.local, dialler.remote.Addr()) || len(l.backlog) == acceptBacklog {
		h.network.signal(h, dialler.host, func() { dialler.fail(syscall.ECONNREFUSED) })
		return
	}
	c := newTCPConn(h, dialler.remote, dialler.local)
	c.peer, dialler.peer = dialler, c
	l.backlog = append(l.backlog, c)
	l.changed.Signal()
	c.signalPeer(func() {
		dialler.established = true
		dialler.changed.Broadcast()
	})
}
