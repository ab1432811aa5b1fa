package udp

import (
	"encoding/binary"
	"net"
	"net/netip"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// mmsghdr is the kernel's struct of that name.
type mmsghdr struct {
	Header unix.Msghdr
	Length uint32
}

// transfer calls recvmmsg or sendmmsg without waiting, and returns how many messages it moved. It does not tell Go's
// scheduler: the call cannot block, and each that is announced wakes the runtime's monitor thread, which then polls.
func transfer(call, fd uintptr, messages []mmsghdr) (int, unix.Errno) {
	for {
		n, _, errno := unix.RawSyscall6(call, fd,
			uintptr(unsafe.Pointer(&messages[0])), uintptr(len(messages)), unix.MSG_DONTWAIT, 0, 0)
		if errno == 0 {
			return int(n), 0
		}
		if errno != unix.EINTR {
			return 0, errno
		}
	}
}

// envelope is what a message's header points to.
type envelope struct {
	payload unix.Iovec
	name    unix.RawSockaddrInet6 // or the shorter IPv4 form
	segment segmentation          // just before control, so that one buffer can hold both
	control struct {
		header unix.Cmsghdr
		info   unix.Inet6Pktinfo // or the shorter IPv4 form
	}
}

// header points at the envelope and both buffers, with room for any address.
func (e *envelope) header(payload, control []byte) unix.Msghdr {
	e.payload.Base = unsafe.SliceData(payload)
	e.payload.SetLen(len(payload))
	h := unix.Msghdr{
		Name: (*byte)(unsafe.Pointer(&e.name)), Namelen: unix.SizeofSockaddrInet6, Iov: &e.payload, Iovlen: 1,
		Control: unsafe.SliceData(control),
	}
	h.SetControllen(len(control))
	return h
}

// sender is the address that the kernel wrote. On an IPv6 socket, an IPv4 one is mapped.
func (e *envelope) sender() netip.AddrPort {
	addr := netip.AddrFrom16(e.name.Addr)
	if e.name.Family == unix.AF_INET {
		addr = netip.AddrFrom4(e.name4().Addr)
	} else if e.name.Scope_id != 0 {
		addr = addr.WithZone(strconv.Itoa(int(e.name.Scope_id)))
	}
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(e.port()))
}

// setRecipient writes an address in the form that the socket's family takes, and returns its length.
func (e *envelope) setRecipient(to netip.AddrPort, ipv4Socket bool) (length uint32) {
	if addr := to.Addr(); ipv4Socket && addr.Is4() {
		*e.name4(), length = unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: addr.As4()}, unix.SizeofSockaddrInet4
	} else {
		e.name = unix.RawSockaddrInet6{Family: unix.AF_INET6, Addr: addr.As16(), Scope_id: scopeID(addr.Zone())}
		length = unix.SizeofSockaddrInet6
	}
	binary.BigEndian.PutUint16(e.port(), to.Port())
	return length
}

func (e *envelope) name4() *unix.RawSockaddrInet4 {
	return (*unix.RawSockaddrInet4)(unsafe.Pointer(&e.name))
}

// port is in network order, at the same offset in both families.
func (e *envelope) port() []byte { return (*[2]byte)(unsafe.Pointer(&e.name.Port))[:] }

func scopeID(zone string) uint32 {
	if zone == "" {
		return 0
	}
	if index, err := strconv.Atoi(zone); err == nil {
		return uint32(index)
	}
	if link, err := net.InterfaceByName(zone); err == nil {
		return uint32(link.Index)
	}
	return 0
}
