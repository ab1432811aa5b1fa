package network

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestSocketsAvoidBBR(t *testing.T) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(fd)
	if err := unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "bbr"); err != nil {
		t.Skipf("needs a kernel that offers BBR: %v", err)
	}
	avoidBBR(fd)
	if name, err := unix.GetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION); name != "cubic" && name != "reno" {
		t.Fatalf("the socket uses %q, %v", name, err)
	}
}
