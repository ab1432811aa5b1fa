package transport

import (
	"errors"
	"net"
	"os"
	"sync/atomic"
	"syscall"
)

// lossySocket makes a packet that the system refuses a lost one. quic-go would end the connection, though a player
// has no route for a moment whenever Wi-Fi drops or changes.
type lossySocket struct {
	*net.UDPConn
	hasSent atomic.Bool // until then a refusal stands, so that a dial with no route fails at once
}

func (s *lossySocket) WriteMsgUDP(payload, control []byte, to *net.UDPAddr) (n, controlN int, err error) {
	if n, controlN, err = s.UDPConn.WriteMsgUDP(payload, control, to); s.countsAsLoss(err) {
		return len(payload), len(control), nil
	}
	return n, controlN, err
}

func (s *lossySocket) WriteTo(payload []byte, to net.Addr) (n int, err error) {
	if n, err = s.UDPConn.WriteTo(payload, to); s.countsAsLoss(err) {
		return len(payload), nil
	}
	return n, err
}

func (s *lossySocket) countsAsLoss(err error) bool {
	if err == nil {
		s.hasSent.Store(true)
		return false
	}
	_, refused := errors.AsType[*os.SyscallError](err)
	return refused && s.hasSent.Load() && !errors.Is(err, syscall.EIO) // which tells quic-go to stop using GSO
}
