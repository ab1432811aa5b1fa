// Package printable makes other people's text safe to show on one line of a terminal.
package printable

import (
	"strconv"
	"unicode"
	"unicode/utf8"
)

// Append adds text to line, with Go escapes for control characters, line separators and bytes that are not UTF-8.
// Everything else, tabs and backslashes included, is left alone.
func Append(line, text []byte) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if needsEscape(r) || r == utf8.RuneError && size == 1 {
			quoted := strconv.Quote(string(text[:size]))
			line = append(line, quoted[1:len(quoted)-1]...)
		} else {
			line = append(line, text[:size]...)
		}
		text = text[size:]
	}
	return line
}

// String is [Append] for a string.
func String(text string) string { return string(Append(nil, []byte(text))) }

func needsEscape(r rune) bool {
	return unicode.IsControl(r) && r != '\t' || r == '\u2028' || r == '\u2029'
}
