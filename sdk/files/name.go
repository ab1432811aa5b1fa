package files

import (
	"fmt"
	"path"
	"regexp"
	"strings"
	"unicode"
)

// maxFileName is in bytes, and is what every common file system allows.
const maxFileName = 255

var windowsDevice = regexp.MustCompile(`(?i)^(CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(COM|LPT)[0-9¹²³]) *(\.|$)`)

// safeName turns any text into a plain file name. The rules are the same everywhere, as folders get copied.
func safeName(name string) string {
	name = strings.Map(func(r rune) rune {
		if r == unicode.ReplacementChar || strings.ContainsRune(`/\:*?"<>|`, r) ||
			unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control) {
			return '_'
		}
		return r
	}, name)
	name = withSuffix(name, "")
	if windowsDevice.MatchString(name) || looksPartial(name) {
		name = withSuffix("_"+name, "")
	}
	if kept := strings.TrimRight(name, ". "); kept != name || name == "" { // Windows would drop them
		name = kept + "_"
	}
	return name
}

// looksPartial ignores case and invisible characters, as some file systems do.
func looksPartial(name string) bool {
	return strings.HasPrefix(strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) {
			return -1
		}
		return unicode.ToLower(r)
	}, name), partialFamily)
}

// numberedName is "map.bin" for 0, then "map (1).bin" and so on.
func numberedName(name string, n int) string {
	if n == 0 {
		return name
	}
	return withSuffix(name, fmt.Sprintf(" (%d)", n))
}

// withSuffix puts a suffix before the extension, and shortens what precedes it to fit.
func withSuffix(name, suffix string) string {
	const maxExtension = 32
	extension := path.Ext(name)
	if extension == name || len(extension) > maxExtension {
		extension = ""
	}
	stem := name[:min(len(name), maxFileName-len(suffix))-len(extension)]
	return strings.ToValidUTF8(stem, "") + suffix + extension
}
