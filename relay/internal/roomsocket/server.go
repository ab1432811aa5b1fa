// Package roomsocket lets browsers into rooms. After the connection key, each binary WebSocket message is one Blitz
// message, as docs/room-protocol.md describes.
//
// A connection has three goroutines. The reader hands messages to the room, and the writer alone writes. Both may
// block on the socket, so the third, which owns them, does what the room asks for meanwhile.
package roomsocket

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/culvert/culvert/internal/limit"
	"github.com/culvert/culvert/internal/limit/memory"
	"github.com/culvert/culvert/internal/net/netaddr"
	"github.com/culvert/culvert/internal/util/counter"
	"github.com/culvert/culvert/internal/web/httpserve"
	"github.com/culvert/culvert/relay/internal/room"
	"github.com/culvert/culvert/relay/internal/turnstile"
)

const keyTimeout = 5 * time.Second

var upgrader = websocket.Upgrader{
	HandshakeTimeout: keyTimeout,
	ReadBufferSize:   2 << 10,
	WriteBufferSize:  chunkSize,
	WriteBufferPool:  new(sync.Pool),
	// The key authenticates, never a cookie, so a page from another origin gains nothing.
	CheckOrigin: func(*http.Request) bool { return true },
}

// Config describes a server. Every field is required, and the limits mean what they do in LiteNetLib's server.
type Config struct {
	Rooms *room.Registry
	// Connections and Memory are shared with LiteNetLib.
	Connections                       *limit.ConnectionCount
	Memory                            *memory.Budget
	Key                               string
	MaxMessageSize, MaxUnadmittedSize int
	Timeout                           time.Duration
	// Handshakes bound the connections that have yet to give the key, and so count against no other limit.
	Handshakes limit.Handshaking
	// Turnstile, if set, is where heavy readers take turns.
	Turnstile *turnstile.Turnstile
}

// Server upgrades requests and serves their connections, until Shutdown.
type Server struct {
	config  Config
	keyHash [sha256.Size]byte // hashes are compared, so that the time taken does not reveal the key's length
	pending *limit.Pending
	drops   counter.ByReason[dropReason]

	mu      sync.Mutex // orders the start of a connection against the shutdown that waits for it
	ctx     context.Context
	cancel  context.CancelFunc
	serving sync.WaitGroup
}

// New returns a server with no connections.
func New(config Config) *Server {
	s := &Server{config: config, keyHash: sha256.Sum256([]byte(config.Key)), pending: config.Handshakes.NewPending()}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// Shutdown tells every connection that the relay is stopping, and waits for them to end.
func (s *Server) Shutdown() {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.serving.Wait()
}

// ServeHTTP returns when the connection has ended.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !s.begin() {
		http.Error(w, "the relay cannot take a connection now: try again", http.StatusServiceUnavailable)
		return
	}
	defer s.serving.Done()
	if c := s.authenticate(w, r); c != nil {
		c.serve(s.ctx)
	}
}

func (s *Server) begin() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return false
	}
	s.serving.Add(1)
	return true
}

// authenticate returns nil once it has turned the connection away.
func (s *Server) authenticate(w http.ResponseWriter, r *http.Request) *conn {
	ws, err := upgrader.Upgrade(w, r, nil)
	if err != nil {
		s.drops.Add(dropNotWebSocket) // Upgrade has answered
		return nil
	}
	defer context.AfterFunc(s.ctx, func() { hangUp(ws) })()
	remote := netaddr.Remote(r, ws.RemoteAddr(), s.config.Handshakes.TrustedProxies)
	slot, refusedBy := s.pending.Enter(netaddr.Of(remote), func() { hangUp(ws) })
	if refusedBy != "" {
		s.tell(ws, dropServerFull)
		hangUp(ws) // at once, as nothing would bound how many wait for an answer
		return nil
	}
	defer slot.Leave()
	switch right, err := s.readKey(ws); {
	case err != nil:
		s.refuse(ws, dropNoKey)
	case !right:
		s.refuse(ws, dropWrongKey)
	default:
		c := newConn(s, ws, remote)
		if refusedBy := s.config.Connections.Add(c.addr.Addr()); refusedBy == "" {
			return c
		}
		s.refuse(ws, dropServerFull)
	}
	return nil
}

func (s *Server) readKey(ws *websocket.Conn) (right bool, err error) {
	_ = ws.SetReadDeadline(time.Now().Add(keyTimeout)) // a dead socket fails the read too
	_, message, err := ws.NextReader()
	if err != nil {
		return false, err
	}
	hash := sha256.New()
	if _, err := io.CopyN(hash, message, int64(s.config.MaxUnadmittedSize)); err != nil && !errors.Is(err, io.EOF) {
		return false, err
	}
	return subtle.ConstantTimeCompare(hash.Sum(nil), s.keyHash[:]) == 1, nil
}

func (s *Server) refuse(ws *websocket.Conn, why dropReason) {
	if s.tell(ws, why) {
		discardUntilClosed(ws)
	}
	hangUp(ws)
}

// tell gives the reason in a close frame, which is all that a page can see of a refusal.
func (s *Server) tell(ws *websocket.Conn, why dropReason) (sent bool) {
	s.drops.Add(why)
	deadline := time.Now().Add(closeTimeout)
	_ = ws.SetReadDeadline(deadline)
	return ws.WriteControl(websocket.CloseMessage, reason(dropNames[why]).closeFrame(), deadline) == nil
}

// discardUntilClosed comes before hangUp, since closing a socket with unread data resets it, which can cost the peer
// the last that it was sent.
func discardUntilClosed(ws *websocket.Conn) {
	for {
		if _, _, err := ws.NextReader(); err != nil {
			return
		}
	}
}

// hangUp goes straight to the socket, as the closing alert of TLS would wait on a peer that has stopped reading.
func hangUp(ws *websocket.Conn) {
	_ = httpserve.Bare(ws.NetConn()).Close() // it may be closed already
}
