package wire

import (
	"bytes"
	"net/netip"
	"testing"
	"time"
)

// FuzzPacket checks that a valid packet can be read in full, and that writing what was read gives it back.
func FuzzPacket(f *testing.F) {
	f.Add(AppendConnectRequest(nil, 1, netip.IPv6Loopback(), "key"))
	f.Add(AppendConnectAccept(nil, Identity{1, 2, 3}))
	f.Add(AppendResume(nil, Identity{1, 2, 3}))
	f.Add(AppendDisconnect(nil, 1, 2, []byte("bye")))
	f.Add(AppendFragment(nil, 1, 2, Fragment{3, 4, 5}))
	f.Add(AppendAck(nil, 1, 2, 3))
	f.Add(AppendPong(nil, 1, 2, time.Unix(3, 0)))
	f.Add([]byte{byte(Merged), 1, 0, 0, 9, 0})
	f.Fuzz(func(t *testing.T, data []byte) {
		p := Packet(data[:len(data):len(data)])
		if !p.Valid() {
			return
		}
		start := AppendStart(nil, p.Kind(), p.Number())
		switch kind := p.Kind(); {
		case p.Fragmented():
			start = append(AppendFragment(nil, p.Number(), p.Seq(), p.Fragment()), p.Body()...)
			start[3] = p.Channel()
		case kind == Channeled || kind == Ack:
			p.Bitmap()
			start = append(AppendChanneled(nil, kind, p.Number(), p.Seq(), p.Channel()), p.Body()...)
		case kind == Merged || kind == ReliableMerged:
			start = bytes.Clone(p[:len(p)-len(p.Body())])
			for entry, rest, ok := NextEntry(p.Body()); ok; entry, rest, ok = NextEntry(rest) {
				start = append(AppendEntryHeader(start, len(entry)), entry...)
			}
		case kind == Disconnect:
			start = AppendDisconnect(nil, p.Number(), p.ConnectTime(), p.Body())
		case kind == ConnectAccept || p.IsResume():
			start = append(start, AppendResume(nil, p.Identity())[1:10]...)
		case kind == ConnectRequest && p.ProtocolID() == ProtocolID:
			if key, _ := p.Key(); !bytes.Contains(p, key) {
				t.Errorf("%x has the key %x", data, key)
			}
		case p.IsVersion1Request() || p.IsResumeRefusal():
		}
		if !bytes.HasPrefix(p, start) {
			t.Errorf("%x was rewritten as %x", data, start)
		}
	})
}
