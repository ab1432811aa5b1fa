package httpserve

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"runtime"
	"sync"
	"time"

	"github.com/culvert/culvert/internal/net/netaddr"
)

// gate is a listener that turns connections away before they cost a goroutine or a handshake.
type gate struct {
	net.Listener
	config *Config
	open   sync.WaitGroup
}

func (g *gate) Accept() (net.Conn, error) {
	for {
		conn, err := g.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if g.config.HandshakeRate != nil {
			runtime.Gosched() // or a burst of handshakes would all be ahead of those playing
		}
		now, addr := time.Now(), netaddr.Of(conn.RemoteAddr())
		s := &socket{Conn: conn, config: g.config, acceptedAt: now, unanswered: unanswered{since: now}}
		refusedBy := g.config.HandshakeRate.Allow(now, addr)
		if refusedBy == "" {
			s.place, refusedBy = g.config.Pending.Enter(addr, func() { _ = s.Close() })
		}
		switch {
		case refusedBy != "":
			g.refuse(conn, refusedBy)
		case g.config.TLS != nil:
			return tls.Server(s, g.config.TLS), nil
		default:
			return s, nil
		}
	}
}

// userCanceled is a TLS record that holds that fatal alert. It tells a busy server from a broken one.
var userCanceled = []byte{21, 3, 3, 0, 2, 2, 90}

// refuse names the limit where that takes no handshake. A new socket has room for the answer, so it does not block.
func (g *gate) refuse(conn net.Conn, limit string) {
	if _ = conn.SetWriteDeadline(time.Now().Add(time.Millisecond)); g.config.TLS != nil {
		_, _ = conn.Write(userCanceled)
	} else {
		_, _ = fmt.Fprintf(conn, "HTTP/1.1 429 Too Many Requests\r\nRetry-After: 1\r\nConnection: close\r\n\r\n%s\n", tooManyConnections(limit))
	}
	_ = conn.Close()
}

func tooManyConnections(limit string) string {
	return "too many connections (--" + limit + "): try again shortly"
}

func (g *gate) track(conn net.Conn, state http.ConnState) {
	s := socketUnder(conn)
	switch state {
	case http.StateNew:
		g.open.Add(1)
	case http.StateIdle:
		s.inHandler.Store(false)
	case http.StateClosed:
		s.countCause()
		fallthrough
	case http.StateHijacked:
		s.place.Leave()
		g.open.Done()
	}
}
