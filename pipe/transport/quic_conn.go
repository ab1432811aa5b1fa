package transport

import (
	"context"
	"sync/atomic"

	"github.com/quic-go/quic-go"
)

type quicConn struct {
	session *quic.Conn
	socket  *quicSocket // the dialler's own; nil when it is a listener's

	// The stream is accepted by the first Read or Write, so a peer that never opens it holds up nobody else.
	claimed   atomic.Bool
	settled   chan struct{} // closed once the two fields below are set
	stream    *quic.Stream
	streamErr error
}

func newQUICConn(session *quic.Conn, socket *quicSocket) *quicConn {
	return &quicConn{session: session, socket: socket, settled: make(chan struct{})}
}

// asConn hides the datagram methods if the peer's QUIC has no datagrams.
func (c *quicConn) asConn() Conn {
	if !c.session.ConnectionState().SupportsDatagrams.Remote {
		return struct{ Conn }{c}
	}
	return c
}

func (c *quicConn) openStream() error {
	c.claimed.Store(true)
	c.stream, c.streamErr = c.session.OpenStream()
	close(c.settled)
	return c.streamErr
}

func (c *quicConn) awaitStream() error {
	if !c.claimed.Swap(true) {
		c.stream, c.streamErr = c.session.AcceptStream(context.Background())
		close(c.settled)
	}
	<-c.settled
	return c.streamErr
}

func (c *quicConn) Read(p []byte) (int, error) {
	if err := c.awaitStream(); err != nil {
		return 0, err
	}
	return c.stream.Read(p)
}

func (c *quicConn) Write(p []byte) (int, error) {
	if err := c.awaitStream(); err != nil {
		return 0, err
	}
	return c.stream.Write(p)
}

func (c *quicConn) SendDatagram(p []byte) error { return c.session.SendDatagram(p) }

func (c *quicConn) ReceiveDatagram() ([]byte, error) {
	return c.session.ReceiveDatagram(context.Background())
}

func (c *quicConn) Info() Info {
	stats := c.session.ConnectionStats()
	return Info{Transport: quicName, RemoteAddr: c.session.RemoteAddr(), Loss: lossOf(stats.PacketsLost, stats.PacketsSent)}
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
