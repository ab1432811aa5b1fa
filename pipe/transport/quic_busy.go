package transport

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"time"

	"github.com/quic-go/quic-go"

	"github.com/culvert/culvert/internal/net/netaddr"
	"github.com/culvert/culvert/internal/net/probe"
	"github.com/culvert/culvert/pipe"
)

const (
	busyProbes    = 3
	busyProbeWait = 300 * time.Millisecond
)

func busy(format string, args ...any) error {
	refusal := pipe.ErrBusy.Errorf(format, args...)
	refusal.Temporary = true
	return refusal
}

// nameRefusal turns QUIC's CONNECTION_REFUSED into [pipe.ErrBusy]. It can come just after the handshake too.
func nameRefusal(err error) error {
	if refusal, ok := errors.AsType[*quic.TransportError](err); ok && refusal.ErrorCode == quic.ConnectionRefused {
		return busy("%v: the server is at a limit (--max-handshakes, --max-handshakes-per-address or --max-handshakes-per-second), or stopping", err)
	}
	return err
}

// nameTimeout tells a busy relay from an absent one. A crowd overflows quic-go's queues, which then drop handshakes
// without a word, but probes are answered ahead of those queues.
func nameTimeout(ctx context.Context, network Network, remote *net.UDPAddr, err error) error {
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() && ctx.Err() == nil && answersProbe(ctx, network, remote) {
		return busy("%v: the server answers probes, so it is behind with its handshakes, or the network blocks QUIC", err)
	}
	return err
}

func answersProbe(ctx context.Context, network Network, remote *net.UDPAddr) bool {
	socket, err := network.ListenPacket(netaddr.LocalAddressFor(remote.AddrPort().Addr()))
	if err != nil {
		return false
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	var tag probe.Tag
	rand.Read(tag[:])
	request, reply := make([]byte, packetSize), make([]byte, packetSize) // a path too narrow for QUIC must lose this too
	copy(request, tag.Request())
	for range busyProbes {
		// A failure of any of these leaves no reply.
		_, _ = socket.WriteTo(request, remote)
		_ = socket.SetReadDeadline(time.Now().Add(busyProbeWait))
		n, _, _ := socket.ReadFrom(reply)
		if answered, isReply := probe.ParseReply(reply[:max(n, 0)]); isReply && answered == tag {
			return true
		}
	}
	return false
}
