package network

import (
	"strings"

	"golang.org/x/sys/unix"
)

// avoidBBR leaves any other congestion control alone. BBR all but stops a busy connection for 200 ms every 10 s, to
// measure its round trip, and voice stops with it. The layer above keeps queues short without that.
func avoidBBR(fd int) {
	name, _ := unix.GetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION)
	if strings.HasPrefix(name, "bbr") && unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "cubic") != nil {
		_ = unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno") // which needs no privilege
	}
}
