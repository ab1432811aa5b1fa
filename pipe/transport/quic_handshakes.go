package transport

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"runtime"
	"sync"

	"github.com/quic-go/quic-go"
	"golang.org/x/time/rate"

	"github.com/culvert/culvert/internal/net/netaddr"
)

// unprovenHandshakes is how many a second a listener starts without a Retry.
const unprovenHandshakes = 20

var errTooManyHandshakes = errors.New("too many handshakes")

type endHandshakeKey struct{}

// limitHandshakes refuses connections before they cost any state or cryptography. Each that it lets in counts
// until [endHandshake], or until it closes.
func limitHandshakes(t *quic.Transport, limiter HandshakeLimiter) {
	// A handshake answers a forged address with about three times its bytes. Beyond a steady trickle, addresses
	// must prove themselves first, which costs a round trip and answers with less than came in.
	unproven := rate.NewLimiter(unprovenHandshakes, unprovenHandshakes)
	t.VerifySourceAddress = func(net.Addr) bool {
		runtime.Gosched() // quic-go holds eight Retries for the goroutine that sends them, and drops the rest
		return limiter.Busy() || !unproven.Allow()
	}
	t.ConnContext = func(ctx context.Context, client *quic.ClientInfo) (context.Context, error) {
		var addr netip.Addr // a forged address must not use up its owner's allowance
		if client.AddrVerified {
			addr = netaddr.Of(client.RemoteAddr)
		}
		end, ok := limiter.Begin(addr)
		if !ok {
			return nil, errTooManyHandshakes
		}
		end = sync.OnceFunc(end)
		runtime.Gosched() // or a burst of handshakes would all be ahead of those playing
		stopWatching := context.AfterFunc(ctx, end)
		return context.WithValue(ctx, endHandshakeKey{}, func() {
			stopWatching()
			end()
		}), nil
	}
}

func endHandshake(session *quic.Conn) { session.Context().Value(endHandshakeKey{}).(func())() }
