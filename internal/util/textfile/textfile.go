// Package textfile reads small text files, and the values and lists in them, as editors and shells save them.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/culvert/culvert/internal/util/redact"
)

// maxSize is far above any ticket or key, and stops a wrong path from filling memory.
const maxSize = 1 << 20

// ErrOnlyComments tells a file whose content was turned off from one that is empty by accident.
var ErrOnlyComments = errors.New("holds only comments: add a value, in quotes if it starts with #")

// Read returns a file's text as UTF-8, with LF line ends and no byte order mark, comment lines or surrounding space.
// The file may be UTF-16 with its mark, which is what ">" writes in Windows PowerShell.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, withoutSecret(path, err)
	}
	defer file.Close()
	raw, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if err != nil {
		return nil, err
	}
	if len(raw) > maxSize {
		return nil, fmt.Errorf("%s is over %d bytes: check that it is the right file", path, maxSize)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), raw)
	if err != nil || bytes.Contains(text, []byte{0}) {
		return nil, fmt.Errorf("%s is not text: save it as UTF-8", path)
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	// Files joined into a chain or a list of keys each keep their mark, which would hide a PEM block without an error.
	text = bytes.TrimSpace(bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n")))
	content := strings.TrimSpace(WithoutComments(string(text)))
	if content == "" && len(text) > 0 {
		return nil, fmt.Errorf("%s %w", path, ErrOnlyComments)
	}
	return []byte(content), nil
}

var fileName = regexp.MustCompile(`^[^\n:]*\.(pem|crt|cer|key|json|txt)$`)

// withoutSecret repeats a path only if it plainly is one. People give a secret itself in place of its file's name.
func withoutSecret(path string, err error) error {
	failure, ok := errors.AsType[*fs.PathError](err)
	switch {
	case !ok:
		return err
	case strings.Contains(path, "-----BEGIN"):
		return errors.New("the PEM itself was given in place of its file's name: save it, and give the path")
	case fileName.MatchString(path) || redact.InExistingFolder(path):
		return err
	}
	return fmt.Errorf("%w: give the path of a file, not what it holds (the value is not shown, as it may be a secret)", failure.Err)
}
