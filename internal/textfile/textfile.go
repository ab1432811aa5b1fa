// Package textfile reads small text files as editors and shells save them.
package textfile

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxSize is far above any ticket or key, and stops a wrong path from filling memory.
const maxSize = 1 << 20

// Read returns a file's text as UTF-8, with LF line ends and no byte order mark or surrounding space.
// The file may be UTF-16, which is what ">" writes in Windows PowerShell.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	raw, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if err != nil {
		return nil, err
	}
	if len(raw) > maxSize {
		return nil, fmt.Errorf("%s is over %d bytes: check that it is the right file", path, maxSize)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(unmarkedEncoding(raw).NewDecoder()), raw)
	if err != nil {
		return nil, fmt.Errorf("%s is not text: save it as UTF-8: %w", path, err)
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	// Files joined into a chain or a list of keys each keep their mark, which would hide a PEM block without an error.
	return bytes.TrimSpace(bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n"))), nil
}

// unmarkedEncoding relies on tickets and keys starting with ASCII, which in UTF-16 has a zero byte.
func unmarkedEncoding(raw []byte) encoding.Encoding {
	switch bytes.IndexByte(raw, 0) {
	case 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	case 1:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	}
	return unicode.UTF8
}
