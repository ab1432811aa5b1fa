package terminal

import "testing"

func TestEscapesOnlyWhatCouldMoveTheCursor(t *testing.T) {
	const ordinary = "Zoë\t\"C:\\new\" 日本語 👩\u200d🚀 \ufffd"
	for text, want := range map[string]string{
		ordinary:          ordinary,
		"a\r\nb":          `a\r\nb`,
		"\x1b[2J\x00\x7f": `\x1b[2J\x00\x7f`,
		"\u009b\u2028":    `\u009b\u2028`,
		"\x9b\xff":        `\x9b\xff`,
	} {
		if got := Printable(text); got != want {
			t.Errorf("Printable(%q) = %q, want %q", text, got, want)
		}
	}
}
