package transport

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// tcpLoss takes a retransmitted segment for a lost one. It fails on a socket that is closed, or not the system's.
func tcpLoss(socket net.Conn) (loss float64, ok bool) {
	system, ok := socket.(syscall.Conn)
	if !ok {
		return 0, false
	}
	raw, err := system.SyscallConn()
	if err != nil {
		return 0, false
	}
	var info *unix.TCPInfo
	read := func(fd uintptr) { info, err = unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO) }
	if raw.Control(read) != nil || err != nil {
		return 0, false
	}
	return lossOf(uint64(info.Total_retrans), uint64(info.Data_segs_out)), true
}
