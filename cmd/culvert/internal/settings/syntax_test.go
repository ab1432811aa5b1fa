package settings

import (
	"fmt"
	"strings"
	"testing"

	"github.com/culvert/culvert/internal/control/token"
)

// bothWays runs check with the text in a variable, and then in its file.
func bothWays(t *testing.T, name, text string, check func()) {
	t.Setenv(name, text)
	t.Setenv(name+"_FILE", "")
	check()
	t.Setenv(name, "")
	t.Setenv(name+"_FILE", `"`+saveOnWindows(t, text)+`"`)
	check()
}

func TestCommentsAndQuotesInAPIKeys(t *testing.T) {
	for _, text := range []string{
		"# a:old\na:one\n  #b:old,c:old\nb:t#o", "a:one # and, c:old\n// c:old\n; c:old\nb:t#o\t#c:old", "a:one,b:t#o,#c:old",
		`"a:one,b:t#o"`, `'a:one', 'b:t#o' # it's new`, `"a":"one",b:'t#o'`, "“a:one”\n‘b:t#o’", "\"# c:old\na:one\nb:t#o\"",
		"\"a:one\",\n\"b:t#o\"", `"a:one,b:t#o" # "new"`, `"a:'one', b:t#o"`, "'a:one' # was, c:old\nb:t#o",
	} {
		bothWays(t, APIKeysVariable, text, func() {
			if keys, err := APIKeys(); err != nil || fmt.Sprint(keys) != "[{a one} {b t#o}]" {
				t.Errorf("%q: got %v, %v", text, keys, err)
			}
		})
	}
}

func TestAmbiguousAPIKeysAreRefused(t *testing.T) {
	for text, says := range map[string]string{
		`"a:hunter2`: "quotes", `a:hunter2'`: "quotes", `""a:hunter2""`: "quotes", `"a:hunter2,b:two`: "quotes",
		";a:hunter2": "#", "//a:hunter2": "#", "REM a:hunter2": "#", "- a:hunter2": "#", `"# a:hunter2"`: "#",
		"a:hunter2;b:two": "commas", "CULVERT_API_KEYS=a:hunter2": "only the value",
	} {
		bothWays(t, APIKeysVariable, text, func() {
			if _, err := APIKeys(); err == nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%q: got %v, want %q", text, err, says)
			}
		})
	}
}

func TestCommentsAndQuotesInRelaySecrets(t *testing.T) {
	for _, text := range []string{"# old\none\n'#two' # new", `"one","#two"`, "\"one\"\n\"#two\""} {
		bothWays(t, RelaySecretVariable, text, func() {
			if secrets, err := RelaySecrets(); err != nil || fmt.Sprint(secrets) != "[one #two]" {
				t.Errorf("%q: got %v, %v", text, secrets, err)
			}
		})
	}
}

func TestCommentsAndQuotesAroundOneSecret(t *testing.T) {
	const refused = "refused"
	for text, want := range map[string]string{
		"# old\nnew # since May\n": "new", `"a #b" # c`: "a #b", `'"a'`: `"a`, "it's": "it's", "# old\n# older": "",
		`"a`: refused, "old\nnew": refused,
	} {
		bothWays(t, BrokerAdminVariable, text, func() {
			got, err := Secret(BrokerAdminVariable)
			if err != nil {
				got = refused
			}
			if got != want {
				t.Errorf("%q: got %q, %v", text, got, err)
			}
		})
	}
	for text, want := range map[string]string{"# old\nmy game #1": "my game #1", `" my game "`: " my game ", "devs'": "devs'"} {
		bothWays(t, ConnectionKeyVariable, text, func() {
			if got, err := ExactSecret(ConnectionKeyVariable); err != nil || got != want {
				t.Errorf("%q: got %q, %v", text, got, err)
			}
		})
	}
}

func TestASigningKeyCanBeCommentedOut(t *testing.T) {
	key := token.GenerateKey()
	old := "# " + strings.ReplaceAll(string(token.EncodeKey(token.GenerateKey())), "\n", "\n# ")
	bothWays(t, SigningKeyVariable, old+"\n"+string(token.EncodeKey(key)), func() {
		if keys, err := SigningKeys(""); err != nil || len(keys) != 1 || !keys[0].Equal(key) {
			t.Errorf("got %d keys, %v", len(keys), err)
		}
	})
}
