package simnet

import (
	"io"
	"net"
	"net/netip"
	"slices"
	"syscall"
)

// tcpConn is one end of a connection: the calls that a program makes, and how it ends.
type tcpConn struct {
	socket
	local, remote netip.AddrPort
	peer          *tcpConn // nil until the SYN has arrived
	established   bool     // the dialler has had its answer
	broken        error    // a reset or refusal, after which nothing is sent or received
	stalled       bool     // nothing that it sends arrives any more
	writing       bool     // a Write is under way, and others wait so that their bytes do not mix
	out           tcpSender
	in            tcpReceiver
}

func newTCPConn(h *Host, local, remote netip.AddrPort) *tcpConn {
	c := &tcpConn{socket: newSocket(h), local: local, remote: remote}
	c.out = tcpSender{limit: receiveBuffer, window: initialWindow, threshold: receiveBuffer}
	c.in = tcpReceiver{limit: receiveBuffer, early: map[int]*segment{}}
	h.conns = append(h.conns, c)
	return c
}

func (c *tcpConn) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(c.local) }
func (c *tcpConn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.remote) }

func (c *tcpConn) Read(p []byte) (int, error) {
	c.lock()
	defer c.unlock()
	for {
		switch err := c.check(&c.readBy); {
		case err != nil:
			return 0, opError("read", "tcp", err)
		case c.in.unread.Len() > 0 || len(p) == 0:
			n, _ := c.in.unread.Read(p)
			c.offerRoom()
			return n, nil
		case c.in.ended:
			return 0, io.EOF
		case c.broken != nil:
			return 0, opError("read", "tcp", c.broken)
		}
		c.changed.Wait()
	}
}

func (c *tcpConn) Write(p []byte) (written int, err error) {
	c.lock()
	defer c.unlock()
	for c.writing {
		c.changed.Wait()
	}
	c.writing = true
	defer func() {
		c.writing = false
		c.changed.Broadcast()
	}()
	for {
		switch err := c.check(&c.writeBy); {
		case err != nil:
			return written, opError("write", "tcp", err)
		case c.broken != nil:
			return written, opError("write", "tcp", c.broken)
		}
		n := min(len(p)-written, maxUnsent-c.out.unsent.Len())
		c.out.unsent.Write(p[written : written+n])
		c.transmit()
		if written += n; written == len(p) {
			return written, nil
		}
		if c.out.unsent.Len() == maxUnsent {
			c.changed.Wait()
		}
	}
}

// Close goes on delivering what was written. As on Linux, unread bytes or later arrivals turn it into a reset.
func (c *tcpConn) Close() error {
	c.lock()
	defer c.unlock()
	if c.closed {
		return opError("close", "tcp", net.ErrClosed)
	}
	if c.in.unread.Len() > 0 {
		c.abort()
	}
	c.close()
	return nil
}

func (c *tcpConn) close() {
	c.markClosed()
	c.transmit()
	c.forgetIfDone()
}

// abort resets both ends.
func (c *tcpConn) abort() {
	if c.broken == nil && c.peer != nil {
		c.signalPeer(func() { c.peer.fail(syscall.ECONNRESET) })
	}
	c.fail(syscall.ECONNRESET)
}

func (c *tcpConn) fail(err error) {
	c.broken = err
	c.changed.Broadcast()
	c.forgetIfDone()
}

func (c *tcpConn) forgetIfDone() {
	if c.closed && (c.broken != nil || c.out.ended && c.out.inFlight == 0 && len(c.out.lost) == 0) {
		c.host.conns = slices.DeleteFunc(c.host.conns, func(other *tcpConn) bool { return other == c })
	}
}

func (c *tcpConn) signalPeer(arrive func()) { c.host.network.signal(c.host, c.peer.host, arrive) }
