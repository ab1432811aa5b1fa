package csharptest

import (
	"testing"

	"github.com/culvert/culvert/internal/test/e2e"
)

const apiKey = "test-api-key"

func startServer(t testing.TB, shell e2e.Shell, args ...string) *e2e.Process {
	t.Helper()
	server := shell.Start(t, args...)
	server.Stdout.Await("Ready.\n")
	return server
}

// startDev returns a shell whose variables lead to the new broker.
func startDev(t testing.TB) (*e2e.Process, e2e.Shell) {
	t.Helper()
	dev := startServer(t, e2e.Shell{}, "dev", "--broker-port=0", "--pipe-port=0", "--port=0", "--http-port=0")
	return dev, e2e.Shell{}.With("CULVERT_BROKER="+dev.Stdout.Field("Broker URL"), "CULVERT_API_KEY="+dev.Stdout.Field("API key"))
}

// startPinned is startDev for "culvert serve" with no certificate, on another host. It needs root.
func startPinned(t testing.TB) (*e2e.Process, e2e.Shell) {
	t.Helper()
	server, player := e2e.LinkedNamespaces(t)
	serve := startServer(t, server.With("CULVERT_API_KEYS="+apiKey, "CULVERT_DATA_DIR="+t.TempDir()), "serve")
	return serve, player.With("CULVERT_BROKER="+serve.Stdout.Field("Broker URL"), "CULVERT_API_KEY="+apiKey,
		"CULVERT_BROKER_PIN="+serve.Stdout.Field("Broker pin"))
}
