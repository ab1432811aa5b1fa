package probe

import (
	"bytes"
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
