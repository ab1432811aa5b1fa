package transport

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"runtime"
	"time"

	"github.com/quic-go/quic-go"
	"golang.org/x/time/rate"

	"github.com/culvert/culvert/internal/limit"
	"github.com/culvert/culvert/internal/net/netaddr"
)

// unprovenHandshakes is how many a second a listener starts without a Retry.
const unprovenHandshakes = 20

var errTooManyHandshakes = errors.New("too many handshakes")

type leaveKey struct{}

// guardHandshakes refuses connections before they cost any state or cryptography. Each that it lets in holds a place
// until [endHandshake], or until it closes.
func guardHandshakes(t *quic.Transport, limits limit.Handshaking) {
	// A handshake answers a forged address with about three times its bytes. Beyond a steady trickle, addresses
	// must prove themselves first, which costs a round trip and answers with less than came in.
	unproven := rate.NewLimiter(unprovenHandshakes, unprovenHandshakes)
	lobby, pace := limits.NewLobby(), limits.NewPace()
	t.VerifySourceAddress = func(net.Addr) bool { return lobby.HalfFull() || !unproven.Allow() }
	t.ConnContext = func(ctx context.Context, client *quic.ClientInfo) (context.Context, error) {
		var addr netip.Addr // a forged address must not use up its owner's allowance
		if client.AddrVerified {
			addr = netaddr.Of(client.RemoteAddr)
		}
		if pace.Allow(time.Now(), addr) != "" {
			return nil, errTooManyHandshakes
		}
		place, refusedBy := lobby.Enter(addr, nil) // quic-go hands out no connection until its handshake is over
		if refusedBy != "" {
			return nil, errTooManyHandshakes
		}
		runtime.Gosched() // or a burst of handshakes would all be ahead of those playing
		stopWatching := context.AfterFunc(ctx, place.Leave)
		return context.WithValue(ctx, leaveKey{}, func() {
			stopWatching()
			place.Leave()
		}), nil
	}
}

func endHandshake(session *quic.Conn) { session.Context().Value(leaveKey{}).(func())() }
