package probe

import (
	"bytes"
	"net/netip"
	"testing"
)

func TestWireFormat(t *testing.T) {
	tag := Tag([]byte("twelve bytes"))
	if string(tag.Request()) != "\x08CVPtwelve bytes" || string(tag.Reply()) != "\x09CVPtwelve bytes" {
		t.Errorf("got %q and %q", tag.Request(), tag.Reply())
	}
}

func FuzzParse(f *testing.F) {
	for _, packet := range [][]byte{nil, Tag{1}.Request(), Tag{1}.Reply(), Tag{}.Request()[:Size-1]} {
		f.Add(packet)
	}
	f.Fuzz(func(t *testing.T, packet []byte) {
		tag, ok := ParseRequest(packet)
		if !ok {
			return
		}
		_, answered := ParseRequest(tag.Reply())
		echo, _ := ParseReply(tag.Reply())
		if answered || echo != tag || len(tag.Reply()) > len(packet) || !bytes.HasPrefix(packet, tag.Request()) {
			t.Errorf("%q is answered with %q", packet, tag.Reply())
		}
	})
}

func TestDirectPathPackets(t *testing.T) {
	tag, from := Tag([]byte("twelve bytes")), netip.MustParseAddrPort("192.0.2.1:258")
	reply := Answer(tag.AddressRequest(), from)
	if want := "\x0bCVPtwelve bytes\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\xff\xff\xc0\x00\x02\x01\x01\x02"; string(reply) != want {
		t.Errorf("got %q", reply)
	}
	if echo, seen, _ := ParseAddressReply(reply); echo != tag || seen != from {
		t.Errorf("read %q and %v", echo, seen)
	}
	knock := Knock{Key: tag, Challenge: Tag([]byte("a dozen more"))}
	if string(knock.Bytes()) != "\x0cCVPtwelve bytesa dozen more" || string(knock.Reply()) != "\x0dCVPa dozen more" {
		t.Errorf("got %q and %q", knock.Bytes(), knock.Reply())
	}
}

// FuzzReplies checks that no reply is larger than its request, or is answered in turn.
func FuzzReplies(f *testing.F) {
	for _, packet := range [][]byte{Tag{1}.AddressRequest(), Tag{1}.AddressRequest()[:Size], Knock{}.Bytes()} {
		f.Add(packet)
	}
	from := netip.MustParseAddrPort("192.0.2.1:258")
	f.Fuzz(func(t *testing.T, packet []byte) {
		ParseAddressReply(packet)
		reply := Answer(packet, from)
		if knock, ok := ParseKnock(packet); ok {
			reply = knock.Reply()
		}
		if _, knocks := ParseKnock(reply); len(reply) > len(packet) || knocks || Answer(reply, from) != nil {
			t.Errorf("%q is answered with %q", packet, reply)
		}
	})
}
