package processtest

import (
	"syscall"
	"testing"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/sdk/room"
)

func TestAStoppingServerWaitsForItsRooms(t *testing.T) {
	t.Parallel()
	shell := withRooms.With(withSecrets.Env...)
	for name, args := range map[string]func(*testing.T) []string{
		"lone relay": func(*testing.T) []string { return []string{"relay"} },
		"serve":      func(*testing.T) []string { return []string{"serve"} },
		"relay past its drain timeout": func(t *testing.T) []string {
			return []string{"relay", "--drain-timeout=1ms", "--broker", brokerURL(startBroker(t))}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := startServer(t, shell, args(t)...)
			config, host := hostRoom(t, server)
			server.Signal(syscall.SIGTERM)
			server.Stdout.Await("waiting for rooms")
			if _, err := room.Host(t.Context(), config, 4); err == nil {
				t.Error("it took a new room")
			}
			if name == "serve" {
				converse(t, asGameServer(server, apiKey))
			}
			late, err := room.Join(t.Context(), config, host.Code())
			if err != nil {
				t.Fatal(err)
			}
			_, _ = late.Close(), host.Close()
			server.ExpectSuccess()
		})
	}
}

func TestRoomsAreWaitedForOnlySoLong(t *testing.T) {
	t.Parallel()
	relay := startServer(t, withRooms, "relay", "--room-drain-timeout=100ms")
	hostRoom(t, relay)
	relay.Stop()
	relay.Stdout.Await("rooms are ended")
}

func hostRoom(t *testing.T, server *e2e.Process) (room.Config, *room.Room) {
	t.Helper()
	config := room.Config{Address: server.Stdout.Field("Rooms"), Key: "my game"}
	host, err := room.Host(t.Context(), config, 4)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = host.Close() })
	return config, host
}
