package udpbatch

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
	header unix.Msghdr
	length uint32
}

// envelope is what one mmsghdr points to.
type envelope struct {
	payload unix.Iovec
	name    unix.RawSockaddrInet6 // or the shorter IPv4 form
	segment segmentation          // just before control, so that one buffer can hold both
	control struct {
		header unix.Cmsghdr
		info   unix.Inet6Pktinfo // or the shorter IPv4 form
	}
}

func (e *envelope) name4() *unix.RawSockaddrInet4 {
	return (*unix.RawSockaddrInet4)(unsafe.Pointer(&e.name))
}

func (e *envelope) info4() *unix.Inet4Pktinfo {
	return (*unix.Inet4Pktinfo)(unsafe.Pointer(&e.control.info))
}

// port is in network order, at the same offset in both families.
func (e *envelope) port() []byte { return (*[2]byte)(unsafe.Pointer(&e.name.Port))[:] }

// headers translates between Packets and the arguments of one system call.
type headers struct {
	messages  []mmsghdr
	envelopes []envelope
	vectors   []unix.Iovec // for runs
}

func (h *headers) reserve(n int) {
	if n > len(h.messages) {
		n = max(n, 2*len(h.messages))
		h.messages, h.envelopes, h.vectors = make([]mmsghdr, n), make([]envelope, n), make([]unix.Iovec, n)
	}
}

// expect points message i at data, with room for any address and its packet info.
func (h *headers) expect(i int, data []byte) {
	header, e := &h.messages[i].header, &h.envelopes[i]
	e.payload.Base = unsafe.SliceData(data)
	e.payload.SetLen(len(data))
	header.Iov = &e.payload
	header.SetIovlen(1)
	header.Name, header.Namelen = (*byte)(unsafe.Pointer(&e.name)), unix.SizeofSockaddrInet6
	header.Control = (*byte)(unsafe.Pointer(&e.control))
	header.SetControllen(int(unsafe.Sizeof(e.control)))
}

func (h *headers) unpack(i int, packet *Packet) {
	message, e := &h.messages[i], &h.envelopes[i]
	remote := netip.AddrFrom16(e.name.Addr).Unmap()
	if e.name.Family == unix.AF_INET {
		remote = netip.AddrFrom4(e.name4().Addr)
	} else if e.name.Scope_id != 0 {
		remote = remote.WithZone(strconv.Itoa(int(e.name.Scope_id)))
	}
	*packet = Packet{
		Data:   packet.Data[:message.length],
		Remote: netip.AddrPortFrom(remote, binary.BigEndian.Uint16(e.port())),
	}
	switch control := e.control.header; {
	case message.header.Controllen == 0:
	case control.Level == unix.IPPROTO_IP && control.Type == unix.IP_PKTINFO:
		packet.Local = netip.AddrFrom4(e.info4().Spec_dst)
	case control.Level == unix.IPPROTO_IPV6 && control.Type == unix.IPV6_PKTINFO:
		packet.Local = netip.AddrFrom16(e.control.info.Addr).Unmap()
	}
}

// pack fills message i for a socket with the address bound.
func (h *headers) pack(i int, packet *Packet, bound netip.Addr) {
	h.expect(i, packet.Data)
	header, e := &h.messages[i].header, &h.envelopes[i]
	if remote := packet.Remote.Addr(); bound.Is4() && remote.Is4() {
		*e.name4() = unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: remote.As4()}
		header.Namelen = unix.SizeofSockaddrInet4
	} else {
		e.name = unix.RawSockaddrInet6{Family: unix.AF_INET6, Addr: remote.As16(), Scope_id: scopeID(remote.Zone())}
	}
	binary.BigEndian.PutUint16(e.port(), packet.Remote.Port())

	control := &e.control.header
	switch {
	case !packet.Local.IsValid() || !bound.IsUnspecified():
		header.Control = nil
		header.SetControllen(0)
	case bound.Is4() && packet.Local.Is4():
		*e.info4() = unix.Inet4Pktinfo{Spec_dst: packet.Local.As4()}
		control.Level, control.Type = unix.IPPROTO_IP, unix.IP_PKTINFO
		control.SetLen(unix.CmsgLen(unix.SizeofInet4Pktinfo))
		header.SetControllen(unix.CmsgSpace(unix.SizeofInet4Pktinfo))
	default:
		e.control.info = unix.Inet6Pktinfo{Addr: packet.Local.As16()}
		control.Level, control.Type = unix.IPPROTO_IPV6, unix.IPV6_PKTINFO
		control.SetLen(unix.CmsgLen(unix.SizeofInet6Pktinfo))
	}
}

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
