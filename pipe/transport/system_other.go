//go:build !linux && !darwin

package transport

import "net"

// limitUnsent does nothing on systems without TCP_NOTSENT_LOWAT.
func limitUnsent(*net.TCPConn) {}
