package testneed

import (
	"testing"
	"unsafe"

	"golang.org/x/sys/cpu"
	"golang.org/x/sys/unix"
)

// Sandbox is [OwnNetwork] on a kernel that refuses to set or read any socket option but those that Go itself needs.
func Sandbox(t *testing.T, body func()) {
	t.Helper()
	OwnNetwork(t, func() {
		const (
			load, ifEqual, answer = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ, unix.BPF_RET
			call, level, option   = 0, 24, 32 // offsets in the kernel's seccomp_data
		)
		if cpu.IsBigEndian {
			Missing(t, "a little-endian processor")
		}
		filter := []unix.SockFilter{
			{Code: load, K: call},
			{Code: ifEqual, K: unix.SYS_GETSOCKOPT, Jt: 1},
			{Code: ifEqual, K: unix.SYS_SETSOCKOPT, Jf: 8},
			{Code: load, K: level},
			{Code: ifEqual, K: unix.SOL_SOCKET, Jf: 5},
			{Code: load, K: option},
			{Code: ifEqual, K: unix.SO_REUSEADDR, Jt: 4},
			{Code: ifEqual, K: unix.SO_BROADCAST, Jt: 3},
			{Code: ifEqual, K: unix.SO_ERROR, Jt: 2},
			{Code: ifEqual, K: unix.SO_TYPE, Jt: 1},
			{Code: answer, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOPROTOOPT)},
			{Code: answer, K: unix.SECCOMP_RET_ALLOW},
		}
		program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
		_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC,
			uintptr(unsafe.Pointer(&program)))
		if errno != 0 {
			t.Fatalf("install a seccomp filter: %v", errno)
		}
		body()
	})
}
