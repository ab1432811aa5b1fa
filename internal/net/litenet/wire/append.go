package wire

import "time"

// AppendStart begins a packet. For ShutdownOk, InvalidProtocol and the first PeerNotFound, that is all there is.
func AppendStart(b []byte, kind Kind, number uint8) []byte {
	return append(b, byte(kind)|number<<numberShift)
}

// AppendChanneled begins a Channeled or ReliableMerged packet.
func AppendChanneled(b []byte, kind Kind, number uint8, seq Seq, channel uint8) []byte {
	return append(le.AppendUint16(AppendStart(b, kind, number), uint16(seq)), channel)
}

// AppendFragment begins one part of a reliable ordered message.
func AppendFragment(b []byte, number uint8, seq Seq, f Fragment) []byte {
	b = AppendChanneled(b, Channeled|fragmentFlag, number, seq, ChannelOrdered)
	return le.AppendUint16(le.AppendUint16(le.AppendUint16(b, f.ID), f.Part), f.Total)
}

// AppendEntryHeader begins an entry of a Merged or ReliableMerged packet.
func AppendEntryHeader(b []byte, size int) []byte { return le.AppendUint16(b, uint16(size)) }

// AppendAck adds an Ack for the reliable ordered channel.
func AppendAck(b []byte, number uint8, base Seq, bitmap uint64) []byte {
	return append(le.AppendUint64(AppendChanneled(b, Ack, number, base, ChannelOrdered), bitmap), 0)
}

// AppendPing adds a Ping.
func AppendPing(b []byte, number uint8, counter Seq) []byte {
	return le.AppendUint16(AppendStart(b, Ping, number), uint16(counter))
}

// AppendPong adds the answer to a Ping.
func AppendPong(b []byte, number uint8, counter Seq, now time.Time) []byte {
	return le.AppendUint64(le.AppendUint16(AppendStart(b, Pong, number), uint16(counter)), uint64(Ticks(now)))
}

// AppendMtuOk adds the answer to an MtuCheck.
func AppendMtuOk(b []byte, check Packet) []byte {
	return append(AppendStart(b, MtuOk, check.Number()), check[1:]...)
}

// Ticks is t as .NET counts it: in 100 ns since the year 1.
func Ticks(t time.Time) int64 { return t.UnixNano()/100 + 621355968000000000 }
