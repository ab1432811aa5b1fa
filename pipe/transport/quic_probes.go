package transport

import (
	"net"
	"net/netip"
	"sync"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"github.com/culvert/culvert/internal/net/probe"
	"github.com/culvert/culvert/internal/net/udp"
)

// maxWaitingProbes is about a millisecond of replies. More are dropped, as an overloaded path would drop them.
const maxWaitingProbes = 256

// answerProbes returns a socket that answers probes itself and reads as if they had never come. It sits below
// quic-go, whose own hook for foreign packets does not say which address they were sent to.
func answerProbes(socket net.PacketConn, options ListenOptions) net.PacketConn {
	r := &responder{waiting: make(chan waitingProbe, maxWaitingProbes), closed: make(chan struct{}), answers: options.AnswerProbes}
	if options.SharePort != nil {
		r.divert = options.SharePort(socket)
	}
	if conn, ok := socket.(*net.UDPConn); ok {
		r.running.Go(func() {
			r.run(func(p waitingProbe) { _, _, _ = conn.WriteMsgUDP(p.reply, p.source, p.from.(*net.UDPAddr)) })
		})
		return &probedUDPConn{UDPConn: conn, packets: udp.NewConn(conn), responder: r}
	}
	r.running.Go(func() {
		r.run(func(p waitingProbe) { _, _ = socket.WriteTo(p.reply, p.from) })
	})
	return &probedPacketConn{PacketConn: socket, responder: r}
}

// responder replies from a goroutine of its own, so that a full send buffer never stops the port from reading.
type responder struct {
	answers bool
	divert  func([]byte, netip.AddrPort) bool // may be nil
	waiting chan waitingProbe
	closed  chan struct{}
	running sync.WaitGroup
}

type waitingProbe struct {
	reply  []byte
	from   net.Addr
	source []byte // the control message that sets the reply's source address
}

func (r *responder) run(reply func(waitingProbe)) {
	for {
		select {
		case p := <-r.waiting:
			reply(p)
		case <-r.closed:
			return
		}
	}
}

// take reports whether a packet was a probe, or was diverted.
func (r *responder) take(packet, control []byte, from net.Addr) bool {
	sender, _ := from.(*net.UDPAddr)
	if r.divert != nil && r.divert(packet, sender.AddrPort()) {
		return true
	} else if !r.answers {
		return false
	}
	reply := probe.Answer(packet, sender.AddrPort())
	if reply != nil {
		select {
		case r.waiting <- waitingProbe{reply: reply, from: from, source: replySource(control)}:
		default:
		}
	}
	return reply != nil
}

func (r *responder) readFrom(socket net.PacketConn, p []byte) (int, net.Addr, error) {
	for {
		if n, from, err := socket.ReadFrom(p); err != nil || !r.take(p[:n], nil, from) {
			return n, from, err
		}
	}
}

// closeWith is called once.
func (r *responder) closeWith(socket net.PacketConn) error {
	defer r.running.Wait()
	close(r.closed)
	return socket.Close()
}

// replySource turns the address that a packet was sent to, which quic-go has the kernel report on a wildcard
// socket, into the source of its reply. A NAT or a connected socket would discard a reply from any other.
func replySource(control []byte) []byte {
	var v4 ipv4.ControlMessage
	if v4.Parse(control) == nil && v4.Dst != nil {
		return (&ipv4.ControlMessage{Src: v4.Dst}).Marshal()
	}
	var v6 ipv6.ControlMessage
	if v6.Parse(control) == nil && v6.Dst != nil {
		return (&ipv6.ControlMessage{Src: v6.Dst}).Marshal()
	}
	return nil
}

type probedPacketConn struct {
	net.PacketConn
	responder *responder
}

func (c *probedPacketConn) ReadFrom(p []byte) (int, net.Addr, error) {
	return c.responder.readFrom(c.PacketConn, p)
}

func (c *probedPacketConn) Close() error { return c.responder.closeWith(c.PacketConn) }

// probedUDPConn keeps every method of a real socket, so quic-go still uses batches, GSO and ECN on it.
type probedUDPConn struct {
	*net.UDPConn
	packets   udp.Conn
	responder *responder
}

func (c *probedUDPConn) WriteMsgUDP(payload, control []byte, to *net.UDPAddr) (n, controlN int, err error) {
	return c.packets.WriteMsgUDP(payload, control, to)
}

// ReadBatch is how quic-go reads where the system has control messages.
func (c *probedUDPConn) ReadBatch(messages []ipv4.Message, flags int) (int, error) {
	for {
		n, err := c.packets.ReadBatch(messages, flags)
		if err != nil {
			return n, err
		}
		probes := 0
		for i := range n {
			if m := &messages[i]; c.responder.take(m.Buffers[0][:m.N], m.OOB[:m.NN], m.Addr) {
				m.N = 0 // quic-go ties each slot to a buffer, so a probe is emptied rather than removed
				probes++
			}
		}
		if probes < n {
			return n, nil
		}
	}
}

// ReadFrom is how quic-go reads elsewhere.
func (c *probedUDPConn) ReadFrom(p []byte) (int, net.Addr, error) {
	return c.responder.readFrom(c.UDPConn, p)
}

func (c *probedUDPConn) Close() error { return c.responder.closeWith(c.UDPConn) }
