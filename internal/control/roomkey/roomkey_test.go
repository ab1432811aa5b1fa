package roomkey

import (
	"strings"
	"testing"
)

func TestARequestVerifiesOnceAndOnlyAsSigned(t *testing.T) {
	verifier, request := NewVerifier(Announcement()), Request{"token", "bob", "voice", []byte("{}")}
	header := SignRequest(request)
	for _, altered := range []Request{
		{"other", "bob", "voice", request.Body}, {"token", "eve", "voice", request.Body},
		{"token", "bob", "", request.Body}, {"token", "bob", "voice", nil},
	} {
		if verifier.VerifyRequest(altered, header) {
			t.Errorf("%q passed", altered)
		}
	}
	if verifier.VerifyRequest(request, "9"+header) || !verifier.VerifyRequest(request, header) || verifier.VerifyRequest(request, header) {
		t.Error("it must pass once, with its own counter")
	}
}

func FuzzVerifier(f *testing.F) {
	f.Add(Announcement()[1:], SignJoin("another token"))
	f.Add([]byte{}, "")
	f.Add(Announcement()[1:], "1 "+strings.Repeat("0", 4*scalarSize))
	f.Fuzz(func(t *testing.T, key []byte, signature string) {
		verifier := NewVerifier(append([]byte{MessageType}, key...))
		if verifier.VerifyJoin("token", signature) || verifier.VerifyRequest(Request{}, signature) {
			t.Error("a signature of something else passed")
		}
	})
}
