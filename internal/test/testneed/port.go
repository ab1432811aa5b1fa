package testneed

import (
	"math/rand/v2"
	"net"
	"strconv"
	"sync/atomic"
	"testing"
)

// Ports lie below those that the kernel hands out, so that no other socket takes one during a restart. They are
// used in order, so that a process never picks one twice, from a random start, so that processes seldom meet.
const firstPort, portCount = 12000, 20000

var portOffset, portsUsed = rand.IntN(portCount), new(atomic.Int64)

// Port returns a port of 127.0.0.1 for a server that will be restarted on it.
func Port(t testing.TB) int {
	t.Helper()
	for range 100 {
		port := firstPort + (portOffset+int(portsUsed.Add(1)))%portCount
		if listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port))); err == nil {
			listener.Close()
			return port
		}
	}
	t.Fatal("found no free port")
	return 0
}
