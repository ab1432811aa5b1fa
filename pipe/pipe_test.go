package pipe

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestNames(t *testing.T) {
	for _, name := range []string{"76561198000000001", "auth0|x:y", "Zoë", "alice/camera", "...", " ", strings.Repeat("é", 64)} {
		if err := CheckName(name); err != nil {
			t.Errorf("%q %v", name, err)
		}
	}
	for _, name := range []string{"", ".", "..", "a\nb", "a\u0085", "\x7f", "\xff", strings.Repeat("a", 129)} {
		if CheckName(name) == nil {
			t.Errorf("%q passed", name)
		}
	}
}

func TestDeliveryNames(t *testing.T) {
	for _, want := range []Delivery{Reliable, Unreliable, Sequenced} {
		if got, err := ParseDelivery(want.String()); got != want || err != nil {
			t.Errorf("%v parsed as %v, %v", want, got, err)
		}
	}
	if _, err := ParseDelivery(Delivery(9).String()); err == nil {
		t.Error("an unknown delivery parsed")
	}
}

func TestErrorsMatchTheirReason(t *testing.T) {
	err := fmt.Errorf("join: %w", ErrKicked.Errorf("by %s", "the host"))
	if !errors.Is(err, ErrKicked) || errors.Is(err, ErrLeft) || ReasonOf(err) != ErrKicked {
		t.Errorf("%v does not match its reason alone", err)
	}
	if want := "join: kicked: by the host"; err.Error() != want {
		t.Errorf("got %q, want %q", err, want)
	}
}
