package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"
)

// maxFileName is in bytes, and is what every common file system allows.
const maxFileName = 255

var (
	windowsDevice = regexp.MustCompile(`(?i)^(CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(COM|LPT)[0-9¹²³]) *(\.|$)`)

	// activeName matches what is hidden, passes for a command's option, or is read unasked because of its name.
	activeName = regexp.MustCompile(`(?i)^[-.~$@+\pZ]|^(` +
		`_[a-z]*rc|_viminfo|autorun(\.inf|\.sh)?|autoopen|desktop\.ini|folder\.htt|(eh)?thumbs\.db|ntuser\.(dat|ini|man|pol)|` +
		`(microsoft\.\w+_)?profile\.ps1|(site|user)customize\.py)$`)

	// activeExtension matches what a desktop follows when it shows the folder, or a program beside it loads.
	activeExtension = regexp.MustCompile(`(?i)\.(` +
		`lnk|pif|url|website|scf|[a-z]+-ms|(desk)?theme(pack)?|\{[-0-9a-f]+\}|desktop|directory|(web|inet|file)loc|` +
		`dll|pth|local|(exe|dll)\.(config|manifest))$`)
)

// safeName turns any text into a plain file name that no shell, desktop or system acts on by itself. The rules are
// the same everywhere, as folders get copied.
func safeName(name string) string {
	if name = plainName(name); activeName.MatchString(folded(name)) {
		name = plainName("_" + name)
	}
	if activeExtension.MatchString(folded(name)) {
		dot := strings.LastIndexByte(name, '.')
		name = name[:dot] + "_" + name[dot+1:]
	}
	return name
}

// plainName turns any text into a name that every file system takes. Partial files are keyed by it, so its results
// must never change: new rules go in safeName.
func plainName(name string) string {
	name = strings.Map(func(r rune) rune {
		if r == unicode.ReplacementChar || strings.ContainsRune(`/\:*?"<>|`, r) ||
			unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control) {
			return '_'
		}
		return r
	}, name)
	name = withSuffix(name, "")
	if windowsDevice.MatchString(name) || strings.HasPrefix(folded(name), partialFamily) {
		name = withSuffix("_"+name, "")
	}
	if kept := strings.TrimRight(name, ". "); kept != name || name == "" { // Windows would drop them
		name = kept + "_"
	}
	return name
}

// folded drops case and invisible characters, as some file systems do.
func folded(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

// Create makes a new file in a folder, under a safe form of any name. If that is taken, it adds a number.
func Create(dir, name string) (*os.File, error) {
	for n := 0; ; n++ {
		file, err := os.OpenFile(filepath.Join(dir, numberedName(safeName(name), n)), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
		if !errors.Is(err, fs.ErrExist) {
			return file, err
		}
	}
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
