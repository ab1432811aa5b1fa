package main

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/internal/test/redistest"
	"github.com/culvert/culvert/internal/test/testneed"
)

// A region of its own keeps load on the relay that is never restarted, and keeps it from collecting every match.
const steadyRegion, restlessRegion = "steady", "restless"

// fleet is Redis, two brokers and three relays. The steady ones are never restarted, so that a leak adds up.
type fleet struct {
	t   *testing.T
	log *journal
	key string // the API key and the connection key

	redis                        *redistest.Server
	steadyBroker, restlessBroker *server
	steadyRelay                  *server
	restlessRelays               []*server
}

// server is a broker or relay, which keeps its ports across restarts.
type server struct {
	*e2e.Process
	fleet *fleet
	name  string
	// address is a broker's URL, or where a relay has its rooms.
	address   string
	shell     e2e.Shell
	args      []string
	allowance holdings
}

func startFleet(t *testing.T, log *journal) *fleet {
	f := &fleet{t: t, log: log, key: rand.Text(), redis: redistest.Start(t, redistest.Options{})}
	keyFile := filepath.Join(t.TempDir(), "signing.pem")
	must(t, os.WriteFile(keyFile, []byte(e2e.Shell{}.Run(t, "keygen").ExpectSuccess()), 0o600))
	restless := e2e.Shell{}.With("CULVERT_BIND=127.0.0.1", "CULVERT_METRICS_ADDR=127.0.0.1:0",
		"CULVERT_RELAY_SECRET="+rand.Text()+rand.Text())
	steady := restless.With(tightHeapGoal)

	f.steadyBroker = f.startBroker("steady-broker", steady, keyFile)
	f.restlessBroker = f.startBroker("restless-broker", restless, keyFile)
	// The steady relay reports to the restless broker, so that it has heartbeats fail.
	f.steadyRelay = f.startRelay("steady-relay", steady, steadyRegion, f.restlessBroker)
	f.restlessRelays = []*server{
		f.startRelay("restless-relay-1", restless, restlessRegion, f.steadyBroker),
		f.startRelay("restless-relay-2", restless, restlessRegion, f.steadyBroker),
	}
	f.steadyBroker.allowance, f.steadyRelay.allowance = brokerAllowance, relayAllowance
	return f
}

func (f *fleet) startBroker(name string, shell e2e.Shell, keyFile string) *server {
	port := fmt.Sprint(testneed.Port(f.t))
	s := &server{
		fleet: f, name: name, address: "http://127.0.0.1:" + port,
		shell: shell.With("CULVERT_API_KEYS=soak:"+f.key, "CULVERT_REDIS="+f.redis.URL()),
		args:  []string{"broker", "--broker-port", port, "--signing-key", keyFile},
	}
	s.start()
	return s
}

func (f *fleet) startRelay(name string, shell e2e.Shell, region string, broker *server) *server {
	roomPort := fmt.Sprint(testneed.Port(f.t))
	s := &server{
		fleet: f, name: name, address: "127.0.0.1:" + roomPort,
		shell: shell.With("BLITZ_RELAY_CONNECTION_KEY=" + f.key),
		args: []string{
			"relay", "--relay-id", name, "--region", region, "--broker", broker.address, "--disable-http",
			"--port", roomPort, "--pipe-port", fmt.Sprint(testneed.Port(f.t)),
			// By default, these two would outlast most players.
			"--drain-timeout=2s", "--room-timeout=5s",
		},
	}
	s.start()
	return s
}

func (f *fleet) steady() []*server { return []*server{f.steadyRelay, f.steadyBroker} }

func (f *fleet) roomAddresses(region string) []string {
	if region == steadyRegion {
		return []string{f.steadyRelay.address}
	}
	return []string{f.restlessRelays[0].address, f.restlessRelays[1].address}
}

func (f *fleet) stop() {
	for _, s := range append(f.restlessRelays, f.steadyRelay, f.restlessBroker, f.steadyBroker) {
		s.end(syscall.SIGTERM)
	}
}

func (s *server) start() {
	s.Process = s.shell.Start(s.fleet.t, s.args...)
	s.Stdout.Await("Ready.\n")
	s.fleet.log.note("%s is ready", s.name)
}

// end fails the soak if the server had died by itself, or takes SIGTERM badly.
func (s *server) end(signal syscall.Signal) {
	s.Signal(signal)
	if code := s.Wait(); signal == syscall.SIGTERM && code != 0 {
		s.fleet.log.fail("%s exited with %d after SIGTERM", s.name, code)
	}
	s.fleet.log.note("%s has ended, and had logged:\n%s", s.name, s.Stderr)
}
