package httpserve

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/culvert/culvert/internal/limit"
	"github.com/culvert/culvert/internal/limit/limitflag"
)

// socket watches the reading of a request's headers, as net/http tells nobody when they are too long or too slow.
type socket struct {
	net.Conn
	config     *Config
	place      *limit.Slot // once it is served, only its own goroutine touches this and the next
	recounted  bool
	acceptedAt time.Time
	inHandler  atomic.Bool // stays set once it is hijacked

	mu         sync.Mutex
	unanswered unanswered
}

// unanswered is what has come since the last request that reached the handler.
type unanswered struct {
	since time.Time
	bytes int
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if n > 0 && !s.inHandler.Load() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.unanswered.bytes += n; s.unanswered.since.IsZero() {
			s.unanswered.since = time.Now()
		}
	}
	return n, err
}

// CloseWrite lets net/http end a refusal without the reset that could lose it.
func (s *socket) CloseWrite() error {
	if conn, ok := s.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return nil
}

// NetConn lets whoever hijacks the connection reach its socket.
func (s *socket) NetConn() net.Conn { return s.Conn }

func (s *socket) noteRequest() {
	s.place.Renew()
	s.inHandler.Store(true)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unanswered = unanswered{}
}

// countCause works out whether a limit closed the socket.
func (s *socket) countCause() {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch u := s.unanswered; {
	case u.bytes > s.config.Limits.MaxHeaderBytes:
		s.config.Refused.By(limitflag.HeaderBytes)
	case !u.since.IsZero() && time.Since(u.since) >= s.config.headerTimeout():
		s.config.Refused.By(limitflag.HTTPTimeout)
	}
}

func underTLS(conn net.Conn) net.Conn {
	if secure, ok := conn.(*tls.Conn); ok {
		return secure.NetConn()
	}
	return conn
}

func socketUnder(conn net.Conn) *socket {
	s, _ := underTLS(conn).(*socket)
	return s
}

// Bare is the listener's own connection under one that was hijacked, or dialled with TLS.
func Bare(conn net.Conn) net.Conn {
	if s := socketUnder(conn); s != nil {
		return s.Conn
	}
	return underTLS(conn)
}

type socketKey struct{}

func withSocket(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, socketKey{}, socketUnder(conn))
}

// socketOf is nil for a request that did not come through [Run].
func socketOf(r *http.Request) *socket {
	s, _ := r.Context().Value(socketKey{}).(*socket)
	return s
}
