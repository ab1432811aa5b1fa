package fleetsecrets

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/culvert/culvert/cmd/culvert/internal/settings"
)

func TestAMistakenVariableReplacesNoSecret(t *testing.T) {
	for name, value := range map[string]string{settings.SigningKeyVariable: "missing.pem", settings.APIKeysVariable: "mygame:"} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			first, err := Keep(dir)
			if err != nil {
				t.Fatal(err)
			}
			t.Setenv(name, value)
			if _, err := Keep(dir); err == nil {
				t.Fatalf("%q is taken", value)
			}
			t.Setenv(name, "")
			if pin, err := Keep(dir); pin != first {
				t.Fatalf("the pin %s has become %q: %v", first, pin, err)
			}
		})
	}
}

func TestTheSigningKeyMayBeGivenByItsPath(t *testing.T) {
	dir := t.TempDir()
	first, _ := Keep(dir)
	t.Setenv(settings.SigningKeyVariable, filepath.Join(dir, "broker", "signing.pem"))
	if pin, err := Keep(t.TempDir()); pin != first || err != nil {
		t.Fatalf("the pin %s has become %q: %v", first, pin, err)
	}
}

func TestAGivenSecretIsReadBackWhole(t *testing.T) {
	for _, secret := range []string{"a-long-enough-secret #1", "#a-long-enough-secret", `a "long" enough #secret`} {
		dir := t.TempDir()
		t.Setenv(settings.BrokerAdminVariable+"_FILE", "")
		t.Setenv(settings.BrokerAdminVariable, secret)
		t.Setenv(settings.RedisPasswordVariable, secret)
		if _, err := Keep(dir); err != nil {
			t.Fatal(err)
		}
		t.Setenv(settings.BrokerAdminVariable, "")
		t.Setenv(settings.BrokerAdminVariable+"_FILE", filepath.Join(dir, "broker", "admin-token"))
		token, err := settings.Secret(settings.BrokerAdminVariable)
		password, _ := os.ReadFile(filepath.Join(dir, "redis", "redis-password"))
		if token != secret || string(password) != secret+"\n" {
			t.Errorf("%q came back as %q (%v), and Redis has %q", secret, token, err, password)
		}
	}
}
