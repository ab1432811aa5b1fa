package transport

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/quic-go/quic-go"
)

// quicSocket is one UDP port. It stands apart from the listener because a port can carry more than one protocol.
type quicSocket struct {
	*quic.Transport
	close func() error
}

func newQUICSocket(packets net.PacketConn, options ListenOptions) *quicSocket {
	udp, isSystem := packets.(*net.UDPConn)
	fullFeatured := isSystem && takesQUICOptions(udp)
	if options.AnswerProbes || options.SharePort != nil {
		packets = answerProbes(packets, options)
	} else if isSystem {
		packets = &lossySocket{UDPConn: udp}
	}
	if !fullFeatured {
		packets = plainSocket{packets}
	}
	t := &quic.Transport{Conn: packets}
	return &quicSocket{
		Transport: t,
		close:     sync.OnceValue(func() error { return errors.Join(t.Close(), packets.Close()) }),
	}
}

// takesQUICOptions reports whether quic-go can set up a socket. It gives up when the system refuses don't-fragment, ECN
// or packet information, as sandboxes do, though QUIC works without them. The socket keeps its larger buffers either way.
func takesQUICOptions(socket *net.UDPConn) bool {
	trial := &quic.Transport{Conn: socket}
	defer trial.Close()
	ended, end := context.WithCancel(context.Background())
	end()
	_, _, err := trial.ReadNonQUICPacket(ended, nil) // the first use sets the options
	return err == nil || errors.Is(err, context.Canceled)
}

// plainSocket has quic-go set no options, and move one packet at a time. Its buffers are left as they are, which
// quic-go would otherwise complain of on the game's standard error.
type plainSocket struct{ net.PacketConn }

func (plainSocket) SetReadBuffer(int) error  { return nil }
func (plainSocket) SetWriteBuffer(int) error { return nil }
