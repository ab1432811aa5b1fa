package transport

import (
	"io"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// rawTCP reads and writes without telling Go's scheduler. Telling it would be a fifth of all that a voice frame
// costs a relay.
type rawTCP struct {
	*net.TCPConn
	raw              syscall.RawConn
	reading, writing transfer
	hasDeadline      atomic.Bool // for writing
	reads            uint8
}

// announceEvery is how often a read does tell the scheduler, whose monitor must wake to preempt a busy reader.
const announceEvery = 64

// transfer is one direction's call. A closure over these would be allocated each time.
type transfer struct {
	call  uintptr
	try   func(fd uintptr) (done bool)
	bytes []byte
	count int
	errno unix.Errno
}

// newRawTCP returns a connection for one reader and one writer at a time, which is how TLS and WebSocket use it.
func newRawTCP(conn *net.TCPConn) net.Conn {
	raw, err := conn.SyscallConn()
	if err != nil {
		return conn
	}
	c := &rawTCP{TCPConn: conn, raw: raw, reading: transfer{call: unix.SYS_READ}, writing: transfer{call: unix.SYS_WRITE}}
	c.reading.try, c.writing.try = c.reading.once, c.writing.once
	return c
}

func (t *transfer) once(fd uintptr) (done bool) {
	for {
		n, _, errno := unix.RawSyscall(t.call, fd, uintptr(unsafe.Pointer(&t.bytes[0])), uintptr(len(t.bytes)))
		if t.count, t.errno = int(n), errno; errno != unix.EINTR {
			return errno != unix.EAGAIN
		}
	}
}

func (t *transfer) run(name string, wait func(func(uintptr) bool) error, bytes []byte) (int, error) {
	t.bytes = bytes
	err := wait(t.try)
	switch t.bytes = nil; {
	case err != nil:
		return 0, err
	case t.errno != 0:
		return 0, &net.OpError{Op: name, Net: "tcp", Err: os.NewSyscallError(name, t.errno)}
	}
	return t.count, nil
}

func (c *rawTCP) Read(p []byte) (int, error) {
	if c.reads++; c.reads%announceEvery == 0 || len(p) == 0 {
		return c.TCPConn.Read(p)
	}
	n, err := c.reading.run("read", c.raw.Read, p)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

func (c *rawTCP) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = c.writing.run("write", c.raw.Write, p[written:])
		written += n
	}
	return written, err
}

// SetWriteDeadline skips the clearing of a deadline that is not there, which comes before every WebSocket message.
func (c *rawTCP) SetWriteDeadline(t time.Time) error {
	if had := c.hasDeadline.Swap(!t.IsZero()); !had && t.IsZero() {
		return nil
	}
	return c.TCPConn.SetWriteDeadline(t)
}

func (c *rawTCP) SetDeadline(t time.Time) error {
	c.hasDeadline.Store(!t.IsZero())
	return c.TCPConn.SetDeadline(t)
}
