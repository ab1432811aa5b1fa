package settings

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/culvert/culvert/internal/control/token"
)

func saveOnWindows(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(path, []byte("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAPIKeysComeFromOneSource(t *testing.T) {
	t.Setenv(APIKeysVariable, " ")
	t.Setenv(APIKeysVariable+"_FILE", saveOnWindows(t, "a:one\nb:two\n"))
	if keys, err := APIKeys(); err != nil || len(keys) != 2 || keys[0].App != "a" || keys[1].Key != "two" {
		t.Errorf("got %v, %v", keys, err)
	}
	t.Setenv(APIKeysVariable, "three")
	if _, err := APIKeys(); err == nil {
		t.Error("a variable and its file were both accepted")
	}
}

func TestACommentInAnotherStyleIsRefusedWithTheCure(t *testing.T) {
	t.Setenv(APIKeysVariable, "")
	t.Setenv(APIKeysVariable+"_FILE", saveOnWindows(t, "a:KEY // retired in May\n"))
	if _, err := APIKeys(); err == nil || !strings.HasPrefix(err.Error(), "CULVERT_API_KEYS_FILE: ") ||
		!strings.Contains(err.Error(), "a comment starts with #") {
		t.Errorf("got %v", err)
	}
}

func TestSigningKeyIsNeverAFlagsValue(t *testing.T) {
	key := token.GenerateKey()
	pem := string(token.EncodeKey(key))
	path := saveOnWindows(t, pem)
	for _, env := range [][2]string{{path, ""}, {pem, ""}, {"", path}} {
		t.Setenv(SigningKeyVariable, env[0])
		t.Setenv(SigningKeyVariable+"_FILE", env[1])
		if keys, err := SigningKeys(""); err != nil || len(keys) != 1 || !keys[0].Equal(key) {
			t.Errorf("%q: got %d keys, %v", env, len(keys), err)
		}
	}
	if _, err := SigningKeys(pem); err == nil || strings.Contains(err.Error(), "BEGIN") {
		t.Errorf("got %v, want a refusal that does not print the key", err)
	}
}

func TestConnectionKeyKeepsItsSpaces(t *testing.T) {
	for _, test := range []struct{ value, file, want string }{
		{" my  game ", "", " my  game "},
		{" \t", "", ""},
		{" ", saveOnWindows(t, "my  game\n"), "my  game"},
	} {
		t.Setenv(ConnectionKeyVariable, test.value)
		t.Setenv(ConnectionKeyVariable+"_FILE", test.file)
		key, err := ExactSecret(ConnectionKeyVariable)
		if err != nil || key != test.want || HasSecret(ConnectionKeyVariable) != (test.want != "") {
			t.Errorf("%q: got %q, %v", test, key, err)
		}
	}
}

func TestKeysJoinedFromWindowsFilesAllCount(t *testing.T) {
	joined := string(token.EncodeKey(token.GenerateKey())) + "\ufeff" + string(token.EncodeKey(token.GenerateKey()))
	if keys, err := SigningKeys(saveOnWindows(t, joined)); err != nil || len(keys) != 2 {
		t.Errorf("got %d keys, %v", len(keys), err)
	}
}
