package udp

import (
	"errors"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// waiter parks a goroutine until a socket is readable.
//
// The runtime's poller wakes a thread for every datagram that reaches a socket it watches, even while nobody is
// reading, which would undo the saving of a pause between batches. So it watches a private epoll instead, in which
// the socket can be muted.
type waiter struct {
	socket, epoll int
	file          *os.File // owns epoll
	raw           syscall.RawConn
	listening     bool
	woken         atomic.Bool
}

func newWaiter(socket int) (*waiter, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	err = errors.Join(
		unix.SetNonblock(epoll, true), // which is what makes NewFile hand it to the poller
		unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, socket, &unix.EpollEvent{}),
	)
	w := &waiter{socket: socket, epoll: epoll, file: os.NewFile(uintptr(epoll), "epoll")}
	if err == nil {
		w.raw, err = w.file.SyscallConn()
	}
	if err != nil {
		w.file.Close()
		return nil, err
	}
	return w, nil
}

func (w *waiter) listen(on bool) error {
	if on == w.listening {
		return nil
	}
	w.listening = on
	var event unix.EpollEvent
	if on {
		event.Events = unix.EPOLLIN
	}
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(w.epoll, unix.EPOLL_CTL_MOD, w.socket, &event))
}

// wait calls try now and after each arrival, until it returns true, the deadline passes or wake is called.
func (w *waiter) wait(deadline time.Time, try func(uintptr) bool) error {
	if err := w.listen(true); err != nil {
		return err
	}
	if err := w.file.SetReadDeadline(deadline); err != nil {
		return err
	}
	if w.woken.Swap(false) { // the deadline that wake set may just have been overwritten
		return nil
	}
	err := w.raw.Read(try)
	w.woken.Store(false)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil
	}
	return err
}

func (w *waiter) wake() {
	w.woken.Store(true)
	_ = w.file.SetReadDeadline(time.Unix(1, 0)) // fails only once closed, when nobody waits
}
