package settings

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const ticket = `{"player": "Zoë", "token": "abc"}`

func save(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "ticket.json")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestReadsTicketsAsPeopleSaveThem(t *testing.T) {
	forms := []string{ticket, "\ufeff" + ticket + "\r\n", "\r\n[" + ticket + "]", `{"tickets": [` + ticket + `]}`}
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(ticket + "\r\n")
		if err != nil {
			t.Fatal(err)
		}
		forms = append(forms, text)
	}
	for _, text := range forms {
		if got, err := ReadTicket(save(t, text)); err != nil || got.Player != "Zoë" || got.Token != "abc" {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
}

func TestSaysWhatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		"\n":                                "is empty",
		"{\x00}\x00":                        "save it as UTF-8",
		"eyJhbGci":                          "not a ticket in JSON",
		`{"tickets": []}`:                   `no "token"`,
		"[" + ticket + "," + ticket + "]":   "2 tickets",
		`{"error": {"code": "no_relay"}}`:   "no_relay",
		ticket + strings.Repeat(" ", 1<<20): "over 1048576 bytes",
	} {
		if _, err := ReadTicket(save(t, text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}
