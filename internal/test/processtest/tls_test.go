package processtest

import (
	"strings"
	"testing"

	"github.com/culvert/culvert/internal/test/e2e"
)

func TestServeWithNoCertificateIsEncryptedAndPinned(t *testing.T) {
	t.Parallel()
	server, player := e2e.LinkedNamespaces(t)
	server = server.With("CULVERT_API_KEYS="+apiKey, "CULVERT_DATA_DIR="+t.TempDir())
	serve := startServer(t, server, "serve")
	pin, wrongPin := serve.Stdout.Field("Broker pin"), strings.Repeat("0", 64)
	expectText(t, brokerURL(serve), "https://"+e2e.ServerAddress+":7700")
	unpinned := player.With("CULVERT_BROKER="+brokerURL(serve), "CULVERT_API_KEY="+apiKey)
	pinned := unpinned.With("CULVERT_BROKER_PIN=" + pin)

	t.Run("players talk", func(t *testing.T) { converse(t, pinned) })
	t.Run("broker", func(t *testing.T) {
		runToken(t, unpinned, "alice").ExpectFailure("certificate", "--broker-pin")
		runToken(t, unpinned, "alice", "--broker-pin", wrongPin).ExpectFailure("pin_mismatch")
		plain := "--broker=http://" + e2e.ServerAddress + ":7700"
		runToken(t, unpinned, "alice", plain).ExpectFailure("in the clear")
		runToken(t, unpinned, "alice", plain, "--plaintext").ExpectFailure()
	})
	t.Run("relay", func(t *testing.T) {
		ticket := newTicket(t, pinned, "alice")
		expectText(t, ticket.BrokerPin, pin)
		ticket.Relay.CertificateHashes = []string{wrongPin}
		for _, name := range transports {
			startPipe(t, player, ticket, "--transport", name).ExpectFailure("pin_mismatch")
		}
	})

	serve.Stop()
	expectText(t, startServer(t, server, "serve").Stdout.Field("Broker pin"), pin)
}
