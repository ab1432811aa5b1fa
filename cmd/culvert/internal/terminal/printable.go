// Package terminal is what the commands show and take on their standard streams: a pipe's messages as lines, the
// progress of transfers, and other people's text made safe to print.
package terminal

import (
	"strconv"
	"unicode"
	"unicode/utf8"
)

// AppendPrintable adds text to line, with Go escapes for control characters, line separators and bytes that are not UTF-8.
// Everything else, tabs and backslashes included, is left alone.
func AppendPrintable(line, text []byte) []byte {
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

// Printable is [AppendPrintable] for a string.
func Printable(text string) string { return string(AppendPrintable(nil, []byte(text))) }

func needsEscape(r rune) bool {
	return unicode.IsControl(r) && r != '\t' || r == '\u2028' || r == '\u2029'
}
