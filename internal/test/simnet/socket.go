package simnet

import (
	"net"
	"os"
	"sync"
	"time"
)

// socket is what UDP sockets and TCP connections share: deadlines, and a way to wait.
type socket struct {
	host            *Host
	changed         *sync.Cond // on the network's lock
	closed          bool
	readBy, writeBy deadline
}

type deadline struct {
	at    time.Time
	timer *time.Timer
}

func newSocket(h *Host) socket { return socket{host: h, changed: sync.NewCond(&h.network.mu)} }

func (s *socket) lock()   { s.host.network.mu.Lock() }
func (s *socket) unlock() { s.host.network.mu.Unlock() }

// check says why a call with this deadline cannot go on, if it cannot.
func (s *socket) check(d *deadline) error {
	switch {
	case s.closed:
		return net.ErrClosed
	case !d.at.IsZero() && !time.Now().Before(d.at):
		return os.ErrDeadlineExceeded
	}
	return nil
}

func (s *socket) markClosed() {
	s.closed = true
	s.readBy.clear()
	s.writeBy.clear()
	s.changed.Broadcast()
}

func (s *socket) SetReadDeadline(t time.Time) error  { return s.setDeadlines(t, &s.readBy) }
func (s *socket) SetWriteDeadline(t time.Time) error { return s.setDeadlines(t, &s.writeBy) }
func (s *socket) SetDeadline(t time.Time) error      { return s.setDeadlines(t, &s.readBy, &s.writeBy) }

func (s *socket) setDeadlines(t time.Time, deadlines ...*deadline) error {
	s.lock()
	defer s.unlock()
	if s.closed {
		return net.ErrClosed
	}
	for _, d := range deadlines {
		d.clear()
		d.at = t
		if wait := time.Until(t); wait > 0 {
			d.timer = time.AfterFunc(wait, s.wakeWaiters)
		}
	}
	s.changed.Broadcast()
	return nil
}

func (s *socket) wakeWaiters() {
	s.lock()
	defer s.unlock()
	s.changed.Broadcast()
}

func (d *deadline) clear() {
	if d.timer != nil {
		d.timer.Stop()
	}
	*d = deadline{}
}

func opError(op, network string, err error) error {
	return &net.OpError{Op: op, Net: network, Err: err}
}
