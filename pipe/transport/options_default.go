package transport

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
)

const (
	// defaultHandshakes lets every member of the largest pipe connect in the same moment.
	defaultHandshakes  = 1024
	defaultHeaderBytes = 16 << 10
)

// handshakeSlots is the default [HandshakeLimiter].
type handshakeSlots chan struct{}

func (s handshakeSlots) Begin(netip.Addr) (end func(), ok bool) {
	select {
	case s <- struct{}{}:
		return func() { <-s }, true
	default:
		return nil, false
	}
}

func (s handshakeSlots) Busy() bool { return 2*len(s) >= cap(s) }

// serveHTTP is the default of [ListenOptions.ServeHTTP].
func serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler, config *tls.Config) error {
	var pending pendingConns
	server := &http.Server{
		Handler: handler, ConnState: pending.track, MaxHeaderBytes: defaultHeaderBytes,
		ReadTimeout: handshakeTimeout / 2, WriteTimeout: handshakeTimeout,
		ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelDebug),
	}
	server.SetKeepAlivesEnabled(false)
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	defer pending.serving.Wait() // closing the server does not wait for its goroutines
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

// pendingConns closes the oldest connection when there are too many, so strangers who sit on sockets keep nobody out.
type pendingConns struct {
	serving sync.WaitGroup

	mu    sync.Mutex
	conns []net.Conn // oldest first
}

func (p *pendingConns) track(conn net.Conn, state http.ConnState) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch state {
	case http.StateNew:
		p.serving.Add(1)
		p.conns = append(p.conns, conn)
		if len(p.conns) > defaultHandshakes {
			_ = innermost(p.conns[0]).Close()
			p.conns = slices.Delete(p.conns, 0, 1)
		}
	case http.StateHijacked, http.StateClosed:
		p.conns = slices.DeleteFunc(p.conns, func(c net.Conn) bool { return c == conn })
		p.serving.Done()
	}
}
