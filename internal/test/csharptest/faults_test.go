package csharptest

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/culvert/culvert/internal/test/e2e"
)

func TestNoReliableMessageIsLostToAResetADrainOrAKill(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, p platform) {
		key := filepath.Join(t.TempDir(), "signing.pem")
		if err := os.WriteFile(key, []byte(e2e.Shell{}.Run(t, "keygen").ExpectSuccess()), 0o600); err != nil {
			t.Fatal(err)
		}
		fleet := e2e.Shell{}.With("CULVERT_BIND=127.0.0.1", "CULVERT_API_KEYS="+apiKey, "CULVERT_RELAY_SECRET=a-relay-secret-for-tests")
		url := startServer(t, fleet, "broker", "--broker-port=0", "--signing-key", key).Stdout.Field("Broker URL")
		startRelay := func() *e2e.Process {
			return startServer(t, fleet, "relay", "--pipe-port=0", "--region=eu", "--drain-timeout=100ms", "--broker", url)
		}
		first := startRelay()
		players := p.startTest(t, e2e.Shell{}.With("CULVERT_BROKER="+url, "CULVERT_API_KEY="+apiKey), "Faults")
		var second *e2e.Process
		for i, fault := range []func(){
			func() { players.Type("reset\n") },
			func() { second = startRelay(); first.Signal(syscall.SIGTERM); players.Type("drained\n") },
			func() { startRelay(); second.Kill(); players.Type("killed\n") },
			players.EndInput,
		} {
			players.Stdout.Await(fmt.Sprintf("flowing after %d faults", i))
			fault()
		}
		t.Log(players.ExpectSuccess())
	})
}

func TestThreadsAndStaleTickets(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, p platform) {
		_, shell := startDev(t)
		t.Log(p.startTest(t, shell, "Lifetime").ExpectSuccess())
	})
}
