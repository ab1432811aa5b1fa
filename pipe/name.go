package pipe

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxNameSize is the longest name of a match, pipe or player, in bytes.
const MaxNameSize = 128

// CheckName reports why name cannot name a match, pipe or player. The error reads on from the field's name.
func CheckName(name string) error {
	switch {
	case name == "":
		return fmt.Errorf("is empty: give 1 to %d bytes of text", MaxNameSize)
	case len(name) > MaxNameSize:
		return fmt.Errorf("is %d bytes long: the limit is %d", len(name), MaxNameSize)
	case !utf8.ValidString(name):
		return errors.New("is not valid UTF-8: encode it as text")
	case strings.ContainsFunc(name, unicode.IsControl):
		return errors.New("holds a control character: remove it")
	case name == "." || name == "..":
		return fmt.Errorf("is %q, which no URL can carry: choose another name", name)
	}
	return nil
}
