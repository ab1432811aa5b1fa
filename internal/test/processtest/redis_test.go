package processtest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/internal/test/redistest"
)

func startBrokerOn(t *testing.T, redisURL string) *e2e.Process {
	t.Helper()
	key := save(t, bare.Run(t, "keygen").ExpectSuccess())
	return startServer(t, withSecrets, "broker", "--bind=127.0.0.1", "--broker-port=0", "--signing-key", key, "--redis", redisURL)
}

func awaitHealth(t *testing.T, broker *e2e.Process, words string) {
	t.Helper()
	eventually(t, func() error {
		if answer := callHTTP(t, "GET", brokerURL(broker)+"/health", ""); !strings.Contains(answer, words) {
			return fmt.Errorf("/health says %s, without %s", answer, words)
		}
		return nil
	})
}

func TestAnOldRedisIsNamedByHealthAndDoctor(t *testing.T) {
	t.Parallel()
	broker := startBrokerOn(t, redistest.Start(t, redistest.Options{}).URLAsVersion6())
	awaitHealth(t, broker, "upgrade it to 7.0")
	doctor := bare.Run(t, "doctor", "--broker", brokerURL(broker))
	doctor.ExpectFailure()
	doctor.Stdout.Await("upgrade it to 7.0")
	broker.Stdout.Await("upgrade it to 7.0")
}

func TestARedisThatCannotServeIsUnhealthyUntilCured(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{})
	do := func(command string) {
		t.Helper()
		var args []any
		for word := range strings.FieldsSeq(command) {
			args = append(args, word)
		}
		if err := server.Client().Do(t.Context(), args...).Err(); err != nil {
			t.Fatal(err)
		}
	}
	do("ACL SETUSER broker on >password ~* +@all -config")
	do("CONFIG SET maxmemory-policy allkeys-lru") // harmless with no maxmemory
	key := save(t, bare.Run(t, "keygen").ExpectSuccess())
	broker := startServer(t, withSecrets.With("CULVERT_REDIS_PASSWORD=password"),
		"broker", "--bind=127.0.0.1", "--broker-port=0", "--signing-key", key, "--redis=redis://broker@"+server.Address())
	for _, step := range [][2]string{
		{"PING", `"ok"`},
		{"CONFIG SET maxmemory 100mb", "noeviction"},
		{"CONFIG SET maxmemory-policy noeviction", `"ok"`},
		{"CONFIG SET maxmemory-policy volatile-ttl", "noeviction"},
		{"ACL SETUSER broker -zadd", "run ZADD"},
		{"ACL SETUSER broker +zadd -info", "run INFO"},
		{"ACL SETUSER broker +info", "noeviction"},
	} {
		do(step[0])
		awaitHealth(t, broker, step[1])
	}
}
