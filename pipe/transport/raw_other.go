//go:build !linux

package transport

import (
	"net"

	"golang.org/x/net/ipv4"
)

func newRawTCP(conn *net.TCPConn) net.Conn { return conn }

func batchSocket(conn *net.UDPConn) packetSocket {
	return portableSocket{conn, ipv4.NewPacketConn(conn)}
}
