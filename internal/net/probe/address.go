package probe

import (
	"encoding/binary"
	"net/netip"
)

const (
	addressRequestPrefix = "\x0aCVP"
	addressReplyPrefix   = "\x0bCVP"
	// addressSize is the length of a reply. A request is padded to it, so a forged sender gains nothing.
	addressSize = Size + 16 + 2
)

// AddressRequest returns the packet that asks a relay which address it came from.
func (t Tag) AddressRequest() []byte {
	packet := make([]byte, addressSize)
	copy(packet[copy(packet, addressRequestPrefix):], t[:])
	return packet
}

// ParseAddressReply reports whether a packet answers an address request, and with what.
func ParseAddressReply(packet []byte) (Tag, netip.AddrPort, bool) {
	tag, ok := parse(packet, addressReplyPrefix)
	if !ok || len(packet) < addressSize {
		return Tag{}, netip.AddrPort{}, false
	}
	addr := netip.AddrFrom16([16]byte(packet[Size:])).Unmap()
	return tag, netip.AddrPortFrom(addr, binary.BigEndian.Uint16(packet[Size+16:])), true
}

// Answer returns a relay's reply to a packet, or nil if the packet is no request.
func Answer(packet []byte, from netip.AddrPort) []byte {
	if tag, ok := ParseRequest(packet); ok {
		return tag.Reply()
	}
	tag, ok := parse(packet, addressRequestPrefix)
	if !ok || len(packet) < addressSize {
		return nil
	}
	addr := from.Addr().As16()
	reply := append(append([]byte(addressReplyPrefix), tag[:]...), addr[:]...)
	return binary.BigEndian.AppendUint16(reply, from.Port())
}
