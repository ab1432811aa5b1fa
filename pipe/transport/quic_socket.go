package transport

import (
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

func (q QUIC) openSocket(address string) (*quicSocket, error) {
	silenceBufferWarning()
	packets, err := orSystem(q.Network).ListenPacket(address)
	if err != nil {
		return nil, err
	}
	if q.AnswerProbes {
		packets = answerProbes(packets)
	} else if udp, ok := packets.(*net.UDPConn); ok {
		packets = &patientSocket{UDPConn: udp}
	}
	t := &quic.Transport{Conn: packets, StatelessResetKey: (*quic.StatelessResetKey)(q.ResetKey)}
	return &quicSocket{
		Transport: t,
		close:     sync.OnceValue(func() error { return errors.Join(t.Close(), packets.Close()) }),
	}, nil
}

// On a system with stock limits quic-go complains on standard error, which belongs to the game. This variable
// is its only switch; whoever wants the warning sets it to false.
var silenceBufferWarning = sync.OnceFunc(func() {
	const name = "QUIC_GO_DISABLE_RECEIVE_BUFFER_WARNING"
	if _, chosen := os.LookupEnv(name); !chosen {
		_ = os.Setenv(name, "true")
	}
})
