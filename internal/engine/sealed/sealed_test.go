package sealed

import (
	"bytes"
	"crypto/aes"
	"encoding/binary"
	"encoding/hex"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/culvert/culvert/internal/engine/frame"
)

func unhex(text string) []byte {
	b, _ := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	return b
}

func exampleKeys() (keys frame.PathKeys) {
	keys.Path = frame.PathID(unhex("a0a1a2a3a4a5a6a7"))
	for i := range keys.Secret {
		keys.Secret[i] = byte(i)
	}
	return keys
}

// The vectors are those of RFC 9605's appendix C for cipher suite 1.
func TestTheRFCsVectors(t *testing.T) {
	const associated, text = "IETF SFrame WG", "draft-ietf-sframe-enc"
	key := unhex("000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f")
	block, _ := aes.NewCipher(key[:16])
	given := aead{block: block, macKey: [32]byte(key[16:]), salt: [nonceSize]byte(unhex("101112131415161718191a1b"))}
	for _, test := range []struct {
		aead
		counter      uint64
		header, want string
	}{
		{given, 0, "", "6339af04ada1d064688a442b8dc69d5b6bfa40f4bef0583e8081069cc60705"},
		{derive(key[:16], 0x123), 0x4567, "9901234567", "449408b6f490086165b9d6f62b24ae1a59a56486b4ae8ed036b88912e24f11"},
	} {
		header := append(unhex(test.header), associated...)
		message := test.seal(test.counter, append(header, text...), len(header))
		if got := hex.EncodeToString(message[len(header):]); got != test.want {
			t.Errorf("got %s, want %s", got, test.want)
		}
		if got, ok := test.open(test.counter, message, len(header)); !ok || string(got) != text {
			t.Errorf("opened %q, %v", got, ok)
		}
	}
}

func TestTheManualsExamples(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/pipe-protocol.md")
	if err != nil {
		t.Fatal(err)
	}
	row := func(name string) []string {
		return regexp.MustCompile(`(?m)^\| ` + name + " \\| `(.+)` \\| `(.+)` \\|").FindStringSubmatch(string(manual))[1:]
	}
	for i, direction := range []Direction{ToRelay, ToClient} {
		frames, want := unhex(row("Frames")[i]), unhex(row("Datagram")[i])
		sealer := NewSealer(exampleKeys(), direction)
		sealer.counter = binary.BigEndian.Uint64(want[headerSize-8:]) - 1
		if got := sealer.Seal(nil, frames); !bytes.Equal(got, want) || !bytes.Equal(sealer.aead.salt[:], unhex(row("Salt")[i])) {
			t.Errorf("sealed %x, want %x", got, want)
		}
		if got, _, dropped := NewOpener(exampleKeys(), direction).Open(want); dropped != None || !bytes.Equal(got, frames) {
			t.Errorf("opened %x, dropped as %d", got, dropped)
		}
	}
}

func TestOnlyAuthenticAndFreshDatagramsOpen(t *testing.T) {
	sealer, opener := NewSealer(exampleKeys(), ToRelay), NewOpener(exampleKeys(), ToRelay)
	next := func() []byte { return sealer.Seal(nil, []byte("frames")) }
	expect := func(datagram []byte, wantNewest bool, want ...Drop) {
		t.Helper()
		if _, newest, got := opener.Open(slices.Clone(datagram)); !slices.Contains(want, got) || newest != wantNewest {
			t.Fatalf("%x: dropped as %d, newest %v", datagram, got, newest)
		}
	}
	ancient, late, real := next(), next(), next()
	for i := range real {
		altered := slices.Clone(real)
		altered[i] ^= 1
		expect(altered, false, Malformed, UnknownPath, Forged)
		expect(real[:i], false, Malformed, Forged)
	}
	reflected := NewSealer(exampleKeys(), ToClient).Seal(nil, []byte("frames"))
	reflected[0] = byte(ToRelay)
	expect(reflected, false, Forged)
	expect(sealer.Seal(nil, make([]byte, frame.MaxDatagramFill+1)), false, Malformed)

	expect(real, true, None)
	expect(real, false, Replayed)
	expect(late, false, None)
	sealer.counter += 1024
	expect(next(), true, None)
	expect(ancient, false, Replayed)
}

func TestSealingAllocatesNothing(t *testing.T) {
	sealer, opener := NewSealer(exampleKeys(), ToRelay), NewOpener(exampleKeys(), ToRelay)
	buf, frames := make([]byte, MaxSize), make([]byte, 110)
	if n := testing.AllocsPerRun(100, func() { opener.Open(sealer.Seal(buf, frames)) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzOpen(f *testing.F) {
	real := NewSealer(exampleKeys(), ToRelay).Seal(nil, []byte("frames"))
	f.Add(real)
	f.Add(real[:Overhead])
	f.Fuzz(func(t *testing.T, datagram []byte) {
		_, _, dropped := NewOpener(exampleKeys(), ToRelay).Open(slices.Clone(datagram))
		if (dropped == None) != bytes.Equal(datagram, real) {
			t.Errorf("dropped as %d", dropped)
		}
	})
}

func BenchmarkSeal(b *testing.B) {
	sealer, buf, frames := NewSealer(exampleKeys(), ToRelay), make([]byte, MaxSize), make([]byte, 110)
	for b.Loop() {
		sealer.Seal(buf, frames)
	}
}
