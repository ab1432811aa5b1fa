//go:build !linux

package transport

import "net"

// tcpLoss cannot tell on systems without Linux's TCP_INFO.
func tcpLoss(net.Conn) (loss float64, ok bool) { return 0, false }
