package frame

import (
	"bytes"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var offer = Note{
	Kind: NoteOffer, Attempt: 7, Key: [12]byte{1}, Certificate: [32]byte{2},
	Candidates: []netip.AddrPort{netip.MustParseAddrPort("192.0.2.1:4000"), netip.MustParseAddrPort("[2001:db8::1]:4000")},
}

func TestNoteLayout(t *testing.T) {
	want := unhex(t, "02 07 01"+strings.Repeat("00", 11)+"02"+strings.Repeat("00", 31)+
		"02 04 c0000201 a01f 10 20010db8000000000000000000000001 a01f")
	if got := offer.Bytes(); !bytes.Equal(got, want) {
		t.Fatalf("wrote %x, want %x", got, want)
	}
	for size := range want {
		if _, err := ParseNote(want[:size]); err == nil {
			t.Errorf("%d bytes of it were taken", size)
		}
	}
}

func TestNoteHasFewCandidates(t *testing.T) {
	for count, fits := range map[int]bool{MaxCandidates: true, MaxCandidates + 1: false} {
		n := offer
		n.Candidates = slices.Repeat(offer.Candidates[1:], count)
		if _, err := ParseNote(n.Bytes()); (err == nil) != fits || len(n.Bytes()) > MaxSignalSize {
			t.Errorf("%d candidates take %d bytes, and give %v", count, len(n.Bytes()), err)
		}
	}
}

func FuzzNote(f *testing.F) {
	f.Add(offer.Bytes())
	f.Fuzz(func(t *testing.T, payload []byte) {
		first, err := ParseNote(payload)
		if err != nil {
			return
		}
		if second, err := ParseNote(first.Bytes()); err != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("%+v was read again as %+v, %v", first, second, err)
		}
	})
}
