package redact

import (
	"slices"
	"testing"
)

func TestHide(t *testing.T) {
	var secrets Secrets
	secrets.Add("Correct-Horse-Battery", "Correct-Horse", "redis", "")
	for text, want := range map[string]string{
		"a=Correct-Horse-Battery b=correct-horse":                              "a=[hidden] b=[hidden]",
		`redis refused "redis"`:                                                "redis refused [hidden]",
		"ask https://ann:p@s/s@host/x?a=1&api_key=k: failed":                   "ask https://[hidden]@host/x?a=1&api_key=[hidden] failed",
		`"-----BEGIN EC PRIVATE KEY-----\nAA\n-----END EC PRIVATE KEY-----" x`: `"[hidden]" x`,
		"cut: -----BEGIN PRIVATE KEY-----; AA\nnext line":                      "cut: [hidden]\nnext line",
		"url=https://host:7700 player=ann@example.com":                         "url=https://host:7700 player=ann@example.com",
	} {
		if got := secrets.Hide(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestRandomParts(t *testing.T) {
	for value, want := range map[string][]string{
		"game:0123456789abcdef0123456789abcdef":      {"0123456789abcdef0123456789abcdef"},
		"q7Zx/8LmN0pQrS2tUv+WxYz3AbC=":               {"q7Zx/8LmN0pQrS2tUv+WxYz3AbC="},
		"123e4567-e89b-42d3-a456-426614174000":       {"123e4567-e89b-42d3-a456-426614174000"},
		"relay-administration-eu-west-1.example.com": nil,
		t.TempDir() + "/0123456789abcdef0123456789":  nil,
	} {
		if got := RandomParts(value); !slices.Equal(got, want) {
			t.Errorf("%s: got %q", value, got)
		}
	}
}
