package files

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/culvert/culvert/pipe"
)

var pinnedOffer = "\x01" + "\x00\x00\x00\x00\x00\x00\x01\x02" + "\xaa" + strings.Repeat("\x00", 31) +
	"\x00\x05" + "\x00\x02" + "a.bin" + "hi"

func TestOfferBytes(t *testing.T) {
	got := appendOffer(nil, Offer{Name: "a.bin", Size: 258, SHA256: [32]byte{0xaa}, Metadata: []byte("hi")})
	if string(got) != pinnedOffer {
		t.Errorf("got %q", got)
	}
	for at, want := range map[int]pipe.Reason{
		0: pipe.ErrUnsupportedVersion, 1: pipe.ErrProtocol, 41: pipe.ErrProtocol, 43: pipe.ErrProtocol,
	} {
		bad := []byte(pinnedOffer)
		bad[at] = 0xff
		if _, err := readOffer(bytes.NewReader(bad)); !errors.Is(err, want) {
			t.Errorf("with byte %d spoilt got %v, want %v", at, err, want)
		}
	}
}

func FuzzOffer(f *testing.F) {
	f.Add([]byte(pinnedOffer))
	f.Fuzz(func(t *testing.T, b []byte) {
		if offer, err := readOffer(bytes.NewReader(b)); err == nil && !bytes.HasPrefix(b, appendOffer(nil, offer)) {
			t.Errorf("%+v is written differently than it was read", offer)
		}
	})
}

// safeNames are shared with the C# SDK's tests. JSON cannot hold the one that is not UTF-8.
func safeNames(t testing.TB) map[string]string {
	t.Helper()
	names := map[string]string{"a\xffb": "a_b", stateDir: "_" + stateDir}
	text, err := os.ReadFile("testdata/names.json")
	if err := errors.Join(err, json.Unmarshal(text, &names)); err != nil {
		t.Fatal(err)
	}
	return names
}

func TestSafeName(t *testing.T) {
	for name, want := range safeNames(t) {
		if got := safeName(name); got != want {
			t.Errorf("safeName(%q) = %q, want %q", name, got, want)
		}
	}
}

func FuzzName(f *testing.F) {
	for name := range safeNames(f) {
		f.Add(name, uint16(1))
	}
	f.Fuzz(func(t *testing.T, sent string, n uint16) {
		name := numberedName(safeName(sent), int(n))
		if !filepath.IsLocal(name) || strings.ContainsAny(name, "/\\\x00") || strings.HasSuffix(name, ".") ||
			len(name) > maxFileName || !utf8.ValidString(name) || windowsDevice.MatchString(name) ||
			activeName.MatchString(folded(name)) || activeExtension.MatchString(folded(name)) {
			t.Errorf("%q became %q", sent, name)
		}
	})
}
