// Package wire is the packet format of LiteNetLib 2.x. Reading allocates nothing, and all integers are little-endian.
package wire

import "encoding/binary"

// Kind is the low five bits of a packet's first byte.
type Kind uint8

// The kinds, as 2.x numbers them.
const (
	Unreliable Kind = iota
	Channeled
	ReliableMerged
	Ack
	Ping
	Pong
	ConnectRequest
	ConnectAccept
	Disconnect
	UnconnectedMessage
	MtuCheck
	MtuOk
	Broadcast
	Merged
	ShutdownOk
	PeerNotFound
	InvalidProtocol
	NatMessage
	Empty
)

// The channel bytes of the first wire channel that games use. Bytes 0 and 3 are two further modes.
const (
	ChannelSequenced = 1
	ChannelOrdered   = 2
)

// Limits of the protocol.
const (
	ProtocolID  = 13
	MaxDatagram = 1432 // the most that the library can receive
	Window      = 64   // reliable packets
	Numbers     = 4    // connection numbers
)

// Sizes in bytes.
const (
	UnreliableHeader = 1
	MergedHeader     = 1
	ChanneledHeader  = 4
	FragmentHeader   = 10
	DisconnectHeader = 9
	EntryHeader      = 2
	AckSize          = 13
	PingSize         = 3
	PongSize         = 11
	AcceptSize       = 15

	requestHeader = 18
	sockaddr4     = 16
	sockaddr6     = 28
	minMtuCheck   = 1024
)

const (
	kindMask     = 0x1f
	numberShift  = 5
	fragmentFlag = 0x80
)

var le = binary.LittleEndian

var minSize = [Empty + 1]int{
	Channeled: ChanneledHeader, ReliableMerged: ChanneledHeader, Ack: ChanneledHeader,
	Ping: PingSize, Pong: PongSize, ConnectRequest: requestHeader, ConnectAccept: AcceptSize,
	Disconnect: DisconnectHeader,
}

// Packet is a whole packet, borrowed from its datagram. Once it is Valid, every method that belongs to its kind is
// safe to call.
type Packet []byte

// Valid says whether p is of a known kind and has the size and shape of that kind.
func (p Packet) Valid() bool {
	if len(p) == 0 || len(p) > MaxDatagram || p.Kind() > Empty || len(p) < minSize[p.Kind()] {
		return false
	}
	if p.Fragmented() {
		return p.Kind() == Channeled && len(p) >= FragmentHeader
	}
	switch p.Kind() {
	case ConnectRequest:
		return p.ProtocolID() != ProtocolID || p.hasAddress() // another protocol may have another layout
	case ConnectAccept:
		return len(p) == AcceptSize && p.Identity().valid()
	case MtuCheck, MtuOk:
		return len(p) >= minMtuCheck && int(le.Uint32(p[1:])) == len(p) && int(le.Uint32(p[len(p)-4:])) == len(p)
	}
	return true
}

// Kind is what p is.
func (p Packet) Kind() Kind { return Kind(p[0] & kindMask) }

// Number is the connection number, which keeps an old connection's packets out of a new one at the same address.
func (p Packet) Number() uint8 { return p[0] >> numberShift % Numbers }

// Fragmented says whether p is a part of a longer message.
func (p Packet) Fragmented() bool { return p[0]&fragmentFlag != 0 }

// Seq is the sequence of a Channeled or ReliableMerged, the base of an Ack, or the counter of a Ping or Pong.
func (p Packet) Seq() Seq { return Seq(le.Uint16(p[1:])) }

// Channel is the channel byte of a Channeled, ReliableMerged or Ack.
func (p Packet) Channel() uint8 { return p[3] }

// Bitmap is an Ack's record of arrivals. Only an Ack of the reliable window's size has one.
func (p Packet) Bitmap() (bitmap uint64, ok bool) {
	if len(p) != AckSize {
		return 0, false
	}
	return le.Uint64(p[ChanneledHeader:]), true
}

// Fragment places a part in its message.
type Fragment struct{ ID, Part, Total uint16 }

// Fragment is the place of a Fragmented packet.
func (p Packet) Fragment() Fragment {
	return Fragment{ID: le.Uint16(p[4:]), Part: le.Uint16(p[6:]), Total: le.Uint16(p[8:])}
}

// Body is what follows the header: a message, a part of one, entries, or the data of a Disconnect.
func (p Packet) Body() []byte {
	if p.Fragmented() {
		return p[FragmentHeader:]
	}
	return p[max(1, minSize[p.Kind()]):]
}

// NextEntry splits the first entry off the body of a Merged or ReliableMerged. An empty or cut-off entry ends the list.
func NextEntry(entries []byte) (entry, rest []byte, ok bool) {
	if len(entries) < EntryHeader {
		return nil, nil, false
	}
	end := EntryHeader + int(le.Uint16(entries))
	if end == EntryHeader || end > len(entries) {
		return nil, nil, false
	}
	return entries[EntryHeader:end], entries[end:], true
}
