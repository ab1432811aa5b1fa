package transport

import (
	"context"

	"github.com/quic-go/quic-go"
)

type quicConn struct {
	*lazyStream
	session *quic.Conn
	socket  *quicSocket // the dialler's own; nil when it is a listener's
}

func newQUICConn(session *quic.Conn, socket *quicSocket) *quicConn {
	return &quicConn{newLazyStream(session.AcceptStream), session, socket}
}

// asConn hides the datagram methods if the peer's QUIC has no datagrams.
func (c *quicConn) asConn() Conn {
	if !c.session.ConnectionState().SupportsDatagrams.Remote {
		return struct{ Conn }{c}
	}
	return c
}

func (c *quicConn) SendDatagram(p []byte) error { return c.session.SendDatagram(p) }

func (c *quicConn) ReceiveDatagram() ([]byte, error) {
	return c.session.ReceiveDatagram(context.Background())
}

func (c *quicConn) Info() Info {
	stats := c.session.ConnectionStats()
	return Info{
		Transport: quicName, Encrypted: true, RemoteAddr: c.session.RemoteAddr(), Loss: lossOf(stats.PacketsLost, stats.PacketsSent),
	}
}

func lossOf(lost, sent uint64) float64 {
	if sent == 0 {
		return 0
	}
	return min(float64(lost)/float64(sent), 1)
}

func (c *quicConn) Close() error {
	err := c.session.CloseWithError(0, "")
	if c.socket != nil {
		return c.socket.close()
	}
	return err
}
