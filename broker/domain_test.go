package broker

import "testing"

func TestTicketsWithNoPinNameOnlyTheDomain(t *testing.T) {
	for public, want := range map[string]string{
		"":                         "https://play.example.com:8443",
		"https://203.0.113.7:7700": "https://play.example.com:7700",
		"https://old.example.com":  "https://play.example.com",
	} {
		if got := urlAtDomain("play.example.com", "8443", public); got != want {
			t.Errorf("with the public URL %q, tickets name %s", public, got)
		}
	}
}
