package settings

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"github.com/culvert/culvert/internal/util/textfile"
)

// FuzzSavedTickets checks that any file gives clean text, and that a ticket is the same however it is saved.
func FuzzSavedTickets(f *testing.F) {
	for i, seed := range []string{
		ticket, "\ufeff[" + ticket + "]\r\n", `{"tickets":[` + ticket + `]}`, `{"error":{"code":"no_relay"}}`,
		"\xff\xfe{\x00}\x00", "\x00[\x00]", `{"token":"a","expiresAt":"2030-01-02T03:04:05Z","relay":{"endpoints":[{}]}}`,
	} {
		f.Add([]byte(seed), byte(i))
	}
	path := filepath.Join(f.TempDir(), "ticket.json")
	f.Fuzz(func(t *testing.T, content []byte, form byte) {
		write := func(content []byte) string {
			if err := os.WriteFile(path, content, 0o600); err != nil {
				t.Fatal(err)
			}
			return path
		}
		text, err := textfile.Read(write(content))
		if err != nil {
			return
		}
		if bytes.ContainsRune(text, '\r') || len(bytes.TrimSpace(text)) != len(text) {
			t.Errorf("%q is read as %q", content, text)
		}
		first, err := parse(text)
		if err != nil {
			return
		}
		if first.Token == "" || !utf8.ValidString(first.Token) {
			t.Errorf("%q gives the token %q", text, first.Token)
		}
		written, err := json.MarshalIndent(first, "", "\t")
		if err != nil {
			return // Go reads some time zones that it will not write
		}
		again, err := ReadTicket(write(resave(t, string(written), form)))
		if again.ExpiresAt.Equal(first.ExpiresAt) {
			again.ExpiresAt = first.ExpiresAt
		}
		if err != nil || !reflect.DeepEqual(again, first) {
			t.Errorf("in form %d, %+v becomes %+v, %v", form, first, again, err)
		}
	})
}

// resave takes a wrapping, a line end and an encoding from the bits of form.
func resave(t *testing.T, ticket string, form byte) []byte {
	text := [...]string{ticket, "\n" + ticket + "\n", "[" + ticket + "]", `{"tickets":[` + ticket + "]}"}[form&3]
	if form&4 != 0 {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	if form&(8|16) != 0 { // UTF-16 always has its mark
		text = "\ufeff" + text
	}
	if form&16 == 0 {
		return []byte(text)
	}
	saved, err := unicode.UTF16(form&32 != 0, unicode.IgnoreBOM).NewEncoder().Bytes([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return saved
}
