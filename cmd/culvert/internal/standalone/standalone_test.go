package standalone

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/culvert/culvert/broker"
	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/relay"
	"github.com/culvert/culvert/sdk/gameserver"
)

func TestEncryptedAndPinnedAcrossRestarts(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	synctest.Test(t, func(t *testing.T) {
		network, log := simnet.New(1), slog.New(slog.DiscardHandler)
		defer network.Close()
		host := network.Host("203.0.113.1")
		request := func(pin string) (gameserver.Ticket, error) {
			game, err := gameserver.NewClient(gameserver.Config{
				BrokerURL: "https://127.0.0.1:7700", APIKey: "key", BrokerPin: pin, Network: host,
			})
			if err != nil {
				t.Fatal(err)
			}
			defer game.Close()
			return game.Ticket(t.Context(), "m", gameserver.Member{Player: "alice", Pipe: "voice"})
		}
		var pin string
		for range 2 {
			server, err := New(Config{
				Broker:  broker.Config{Port: 7700, APIKeys: []broker.APIKey{{App: "a", Key: "key"}}, Network: host, Logger: log},
				Relay:   relay.Config{PipePort: 7772, PublicHost: "203.0.113.1", Network: host, Logger: log},
				DataDir: dir,
			})
			if err != nil {
				t.Fatal(err)
			}
			if pin == "" {
				pin = server.Broker.Pin()
			}
			ctx, stop := context.WithCancel(t.Context())
			done := make(chan error)
			go func() { done <- server.Run(ctx) }()
			ticket, err := request(pin) // without waiting for Ready
			if err != nil || ticket.Broker != "https://203.0.113.1:7700" || ticket.BrokerPin != pin ||
				len(ticket.Relay.CertificateHashes) == 0 || !strings.HasPrefix(ticket.Relay.Endpoints[1].URL, "wss://203.") {
				t.Errorf("got %+v, %v", ticket, err)
			}
			if _, err := request(strings.Repeat("0", 64)); !errors.Is(err, pipe.ErrPinMismatch) {
				t.Errorf("with a wrong pin: %v", err)
			}
			stop()
			if err := <-done; err != nil {
				t.Fatal(err)
			}
		}
	})
	entries, err := os.ReadDir(dir)
	if err != nil || len(entries) != 3 {
		t.Fatalf("the data directory holds %v, %v", entries, err)
	}
	for _, entry := range entries {
		if info, _ := entry.Info(); runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v", entry.Name(), info.Mode())
		}
	}
}

func TestUnreadableSecretsAreNeverReplaced(t *testing.T) {
	for text, says := range map[string]string{"": "damaged", `{"version":1}`: "damaged", `{"version":2}`: "upgrade"} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, secretsName), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := keepSecrets(dir, newSecrets()); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%q: got %v, want %q", text, err, says)
		}
	}
}

func TestSecretsSurviveAWindowsEditor(t *testing.T) {
	dir := t.TempDir()
	first, err := keepSecrets(dir, newSecrets())
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(dir, secretsName)
	text, err := os.ReadFile(path)
	if err := errors.Join(err, os.WriteFile(path, append([]byte("\ufeff"), text...), 0o600)); err != nil {
		t.Fatal(err)
	}
	if again, err := keepSecrets(dir, newSecrets()); err != nil || again.relaySecret != first.relaySecret {
		t.Errorf("the secrets changed: %v", err)
	}
}
