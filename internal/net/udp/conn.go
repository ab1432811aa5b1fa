package udp

import (
	"net"

	"golang.org/x/net/ipv4"
)

// Conn is the two calls that carry all of quic-go's traffic. Unlike a [Socket] it leaves deadlines and control messages
// to its user, and any number of goroutines may write.
type Conn interface {
	ReadBatch(messages []ipv4.Message, flags int) (int, error)
	WriteMsgUDP(payload, control []byte, to *net.UDPAddr) (n, controlN int, err error)
}

type portableConn struct {
	*net.UDPConn
	batches *ipv4.PacketConn
}

func newPortableConn(conn *net.UDPConn) Conn { return portableConn{conn, ipv4.NewPacketConn(conn)} }

func (c portableConn) ReadBatch(messages []ipv4.Message, flags int) (int, error) {
	return c.batches.ReadBatch(messages, flags)
}
