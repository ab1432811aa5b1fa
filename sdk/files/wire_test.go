package files

import (
	"bytes"
	"errors"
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

var safeNames = map[string]string{
	"Zoë's 地図.tar.gz": "Zoë's 地図.tar.gz", "console.log": "console.log",
	"../x": "_.._x", "/etc/x": "_etc_x", `C:\x`: "C__x", "a:stream": "a_stream", ".": "_", "..": "_", "x. .": "x_",
	"nul": "_nul", "Com1 .tar.gz": "_Com1 .tar.gz", "LPT²": "_LPT²", "CONOUT$": "_CONOUT$",
	"a\x00\n\x1b\u009b\xffb": "a_____b", "a\u202egpj.exe": "a_gpj.exe",
	".CULVERT-partial-v1-0": "_.CULVERT-partial-v1-0", ".cul\u200cvert-partial-": "_.cul\u200cvert-partial-",
	".bash_profile": "_.bash_profile", "\u200c.profile": "_\u200c.profile", " .profile": "_ .profile", "-rf": "_-rf",
	"~": "_~", "/vimrc": "__vimrc", "Desktop.INI": "_Desktop.INI", "autorun.inf": "_autorun.inf", stateDir: "_" + stateDir,
	"a.LNK": "a_LNK", "a.l\u200dnk": "a_l\u200dnk", "a.lnk.": "a.lnk_", "a.library-ms": "a_library-ms", "a.desktop": "a_desktop",
	".directory": "__directory", "version.dll": "version_dll", "game.exe.config": "game.exe_config",
	"game.config": "game.config", "a.url.txt": "a.url.txt",
	strings.Repeat("x", 251) + ".url" + strings.Repeat("y", 40): strings.Repeat("x", 251) + "_url",
	strings.Repeat("é", 200) + ".bin":                           strings.Repeat("é", 125) + ".bin",
	strings.Repeat("x", 255):                                    strings.Repeat("x", 255),
}

func TestSafeName(t *testing.T) {
	for name, want := range safeNames {
		if got := safeName(name); got != want {
			t.Errorf("safeName(%q) = %q, want %q", name, got, want)
		}
	}
}

func FuzzName(f *testing.F) {
	for name := range safeNames {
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
