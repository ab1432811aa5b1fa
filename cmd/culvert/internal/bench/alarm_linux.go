package bench

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// alarmClock is for one goroutine. Close it.
type alarmClock struct {
	fd   int
	file *os.File // nil where the system has no timerfd
	read [8]byte
}

// newAlarm returns an alarm on the real clock.
func newAlarm() *alarmClock {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return new(alarmClock)
	}
	return &alarmClock{fd: fd, file: os.NewFile(uintptr(fd), "timerfd")}
}

// Sleep parks the goroutine, and not its thread.
func (a *alarmClock) Sleep(d time.Duration) {
	if d <= 0 {
		return
	}
	when := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}
	if a.file == nil || unix.TimerfdSettime(a.fd, 0, &when, nil) != nil {
		time.Sleep(d)
	} else if _, err := a.file.Read(a.read[:]); err != nil {
		time.Sleep(d)
	}
}

// Close frees the timer.
func (a *alarmClock) Close() {
	if a.file != nil {
		_ = a.file.Close() // nothing was written
	}
}
