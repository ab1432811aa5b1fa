//go:build !linux && !darwin

package network

import "net"

// tuneForDelay does nothing on systems without TCP_NOTSENT_LOWAT.
func tuneForDelay(*net.TCPConn) {}
