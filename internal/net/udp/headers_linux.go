package udp

import (
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

func (e *envelope) info4() *unix.Inet4Pktinfo {
	return (*unix.Inet4Pktinfo)(unsafe.Pointer(&e.control.info))
}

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
	e := &h.envelopes[i]
	h.messages[i].Header = e.header(data, unsafe.Slice((*byte)(unsafe.Pointer(&e.control)), unsafe.Sizeof(e.control)))
}

func (h *headers) unpack(i int, packet *Packet) {
	message, e := &h.messages[i], &h.envelopes[i]
	*packet = Packet{Data: packet.Data[:message.Length], Remote: unmap(e.sender())}
	switch control := e.control.header; {
	case message.Header.Controllen == 0:
	case control.Level == unix.IPPROTO_IP && control.Type == unix.IP_PKTINFO:
		packet.Local = netip.AddrFrom4(e.info4().Spec_dst)
	case control.Level == unix.IPPROTO_IPV6 && control.Type == unix.IPV6_PKTINFO:
		packet.Local = netip.AddrFrom16(e.control.info.Addr).Unmap()
	}
}

// pack fills message i for a socket with the address bound.
func (h *headers) pack(i int, packet *Packet, bound netip.Addr) {
	h.expect(i, packet.Data)
	header, e := &h.messages[i].Header, &h.envelopes[i]
	header.Namelen = e.setRecipient(packet.Remote, bound.Is4())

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
