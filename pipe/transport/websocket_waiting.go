package transport

import (
	"container/list"
	"crypto/tls"
	"net"
	"sync"
)

// waitingRoom holds the sockets that have yet to become WebSockets. When it is full the oldest gives way, so strangers
// who sit on sockets cost a bounded amount and keep nobody out: a real handshake is over long before its turn.
type waitingRoom struct {
	mu     sync.Mutex
	order  list.List // of net.Conn, oldest first
	places map[net.Conn]*list.Element
}

func (w *waitingRoom) enter(conn net.Conn) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.places == nil {
		w.places = map[net.Conn]*list.Element{}
	}
	w.places[conn] = w.order.PushBack(conn)
	if len(w.places) <= maxUpgrading {
		return
	}
	oldest := w.order.Remove(w.order.Front()).(net.Conn)
	delete(w.places, oldest)
	if secure, ok := oldest.(*tls.Conn); ok {
		oldest = secure.NetConn() // closing TLS itself could wait for the peer
	}
	_ = oldest.Close()
}

func (w *waitingRoom) leave(conn net.Conn) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if place := w.places[conn]; place != nil {
		w.order.Remove(place)
		delete(w.places, conn)
	}
}
