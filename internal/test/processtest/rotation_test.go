//go:build unix

package processtest

import (
	"net/http"
	"strings"
	"testing"

	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/test/e2e"
)

const (
	oldRelaySecret, newRelaySecret = "the-old-relay-secret", "the-new-relay-secret"
	newAPIKey                      = "the-new-api-key"
)

// awaitHeartbeats returns once the relay has acted on an answer to a heartbeat that it sent after the call.
// One may be in flight already, and the third shows that the second was acted on.
func awaitHeartbeats(t *testing.T, broker *e2e.Process) {
	t.Helper()
	answered := func() float64 {
		return scrapeMetrics(t, broker).value(t, `broker_requests_total{code="200",route="`+heartbeat.Path+`"}`)
	}
	before := answered()
	until(t, "heartbeats", func() bool { return answered() >= before+3 })
}

func TestRotatingEverySecretDropsNobodyAndLogsNone(t *testing.T) {
	t.Parallel()
	const reloaded = "secrets reloaded"
	oldKey, newKey := bare.Run(t, "keygen").ExpectSuccess(), bare.Run(t, "keygen").ExpectSuccess()
	keys, apiKeys := save(t, oldKey), save(t, "game:"+apiKey)
	admitted, presented := save(t, oldRelaySecret), save(t, oldRelaySecret)
	shell := bare.With("CULVERT_BIND=127.0.0.1", "CULVERT_LOG_LEVEL=trace")
	broker := startServer(t, shell.With("CULVERT_API_KEYS_FILE="+apiKeys, "CULVERT_RELAY_SECRET_FILE="+admitted),
		"broker", "--broker-port=0", "--signing-key", keys, withMetrics)
	relay := startServer(t, shell.With("CULVERT_RELAY_SECRET_FILE="+presented),
		"relay", "--pipe-port=0", "--broker", brokerURL(broker))
	oldGame, newGame := asGameServer(broker, apiKey), asGameServer(broker, newAPIKey)
	alice, bob := meet(t, oldGame)
	publicKeys := func() string { return callHTTP(t, http.MethodGet, brokerURL(broker)+"/.well-known/jwks.json", "") }
	oldPublicKeys := publicKeys()

	// One bad file keeps all of the old secrets.
	hangUp(t, broker, "secrets not reloaded", map[string]string{keys: oldKey[:60], apiKeys: "game:" + newAPIKey})
	runToken(t, newGame, "carol").ExpectFailure("unauthorized")
	early := newTicket(t, oldGame, "carol")

	hangUp(t, broker, reloaded, map[string]string{
		keys: oldKey + newKey, apiKeys: "game:" + newAPIKey + "\ngame:" + apiKey,
		admitted: oldRelaySecret + "\n" + newRelaySecret,
	})
	hangUp(t, relay, reloaded, map[string]string{presented: newRelaySecret + "," + oldRelaySecret})
	awaitHeartbeats(t, broker)
	hangUp(t, broker, reloaded, map[string]string{keys: newKey + oldKey})
	startPipe(t, bare, early)
	bob.Stderr.Await("carol joined\n")
	newTicket(t, oldGame, "dave")

	hangUp(t, broker, reloaded, map[string]string{keys: newKey, apiKeys: "game:" + newAPIKey, admitted: newRelaySecret})
	runToken(t, oldGame, "dave").ExpectFailure("unauthorized")
	if now := publicKeys(); len(now) != len(oldPublicKeys) || now == oldPublicKeys {
		t.Errorf("the public keys went from %s to %s", oldPublicKeys, now)
	}
	awaitHeartbeats(t, broker)
	late := newTicket(t, newGame, "dave")
	dave := startPipe(t, bare, late)
	bob.Stderr.Await("dave joined\n")
	alice.Type("still here\n")
	bob.Stdout.Await("still here\n")
	dave.Stdout.Await("still here\n")
	if notes := alice.Stderr.String() + bob.Stderr.String(); strings.Contains(notes, "reconnect") {
		t.Errorf("a player dropped:\n%s", notes)
	}

	alice.EndInput()
	relay.Stdout.Await("player=alice")
	expectNoSecrets(t, []*e2e.Process{broker, relay}, apiKey, newAPIKey, oldRelaySecret, newRelaySecret,
		heartbeat.Credential(oldRelaySecret), heartbeat.Credential(newRelaySecret), early.Token, late.Token,
		strings.Split(oldKey, "\n")[1][:30], strings.Split(newKey, "\n")[1])
}

func TestServeReloadsGivenSecretsAndKeepsItsOwn(t *testing.T) {
	t.Parallel()
	apiKeys := save(t, apiKey)
	serve := startServer(t, bare.With("CULVERT_API_KEYS_FILE="+apiKeys),
		"serve", "--bind=127.0.0.1", "--broker-port=0", "--pipe-port=0")
	early := newTicket(t, asGameServer(serve, apiKey), "carol")
	hangUp(t, serve, "secrets reloaded", map[string]string{apiKeys: newAPIKey})
	runToken(t, asGameServer(serve, apiKey), "alice").ExpectFailure("unauthorized")
	converse(t, asGameServer(serve, newAPIKey))
	startPipe(t, bare, early).Stderr.Await("joined chat as carol")
}
