package transport

import (
	"context"
	"errors"
	"net"
	"os"
	"sync"

	"github.com/quic-go/quic-go"
)

// quicSocket is one UDP port. It stands apart from the listener because a port can carry more than one protocol.
type quicSocket struct {
	*quic.Transport
	close func() error
}

func newQUICSocket(packets net.PacketConn, withProbes bool) *quicSocket {
	silenceBufferWarning()
	udp, isSystem := packets.(*net.UDPConn)
	if withProbes {
		packets = answerProbes(packets)
	} else if isSystem {
		packets = &lossySocket{UDPConn: udp}
	}
	if isSystem && !takesQUICOptions(udp) {
		packets = struct{ net.PacketConn }{packets} // quic-go sets no options on this, and moves one packet at a time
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

// On a system with stock limits quic-go complains on standard error, which belongs to the game. This variable
// is its only switch; whoever wants the warning sets it to false.
var silenceBufferWarning = sync.OnceFunc(func() {
	const name = "QUIC_GO_DISABLE_RECEIVE_BUFFER_WARNING"
	if _, chosen := os.LookupEnv(name); !chosen {
		_ = os.Setenv(name, "true")
	}
})
