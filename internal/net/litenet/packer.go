package litenet

import "github.com/culvert/culvert/internal/net/litenet/wire"

// packer turns one connection's packets into as few datagrams as it can. Many connections take turns with one.
type packer struct {
	emit     func(datagram []byte) // borrows the datagram
	rationed *addressProof         // set while the turn is that of an unconfirmed address

	packets int
	merged  []byte // the datagram being filled, within storage
	storage [wire.MergedHeader + wire.EntryHeader + maxLonePacket]byte
	scratch [wire.MaxDatagram]byte
}

// blank is space in which to write one packet for add or alone.
func (p *packer) blank() []byte { return p.scratch[:0] }

// hasRoom says whether a packet of this size can join a datagram that is leaving anyway.
func (p *packer) hasRoom(size int) bool {
	return p.packets > 0 && len(p.merged)+wire.EntryHeader+size <= MTU
}

// afford says whether a packet of this size may be added, and charges for it.
func (p *packer) afford(size int) bool { return p.rationed == nil || p.rationed.spend(size) }

func (p *packer) add(packet wire.Packet) {
	if !p.hasRoom(len(packet)) {
		p.flush()
		p.merged = wire.AppendStart(p.storage[:0], wire.Merged, packet.Number())
	}
	p.merged = append(wire.AppendEntryHeader(p.merged, len(packet)), packet...)
	p.packets++
}

// alone sends a packet of a kind that the library ignores inside Merged.
func (p *packer) alone(packet []byte) {
	p.flush()
	p.emit(packet)
}

func (p *packer) flush() {
	switch {
	case p.packets == 1:
		p.emit(p.merged[wire.MergedHeader+wire.EntryHeader:])
	case p.packets > 1:
		p.emit(p.merged)
	}
	p.packets = 0
}
