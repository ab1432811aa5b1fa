package settings

import (
	"os"
	"strings"
	"testing"
)

func TestWeakSecretsAreThoseThatWereLoaded(t *testing.T) {
	WeakSecrets() // drops what other tests loaded
	path := saveOnWindows(t, "short\nshorter\n")
	t.Setenv(RelaySecretVariable+"_FILE", path)
	t.Setenv(APIKeysVariable, "unused")
	if _, err := RelaySecrets(); err != nil {
		t.Fatal(err)
	}
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	if got := WeakSecrets(); len(got) != 1 || !strings.HasPrefix(got[0], RelaySecretVariable) {
		t.Errorf("got %q, want one line, on the relay secret", got)
	}
	if got := WeakSecrets(); got != nil {
		t.Errorf("got %q again", got)
	}
}
