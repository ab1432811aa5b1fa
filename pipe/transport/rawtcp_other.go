//go:build !linux

package transport

import "net"

func newRawTCP(conn *net.TCPConn) net.Conn { return conn }
