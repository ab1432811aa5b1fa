package processtest

import (
	"strings"
	"testing"
)

func TestEveryCommandHasHelpWithAnExample(t *testing.T) {
	t.Parallel()
	overview := bare.Run(t, "--help").ExpectSuccess()
	for _, name := range strings.Fields("dev serve broker relay keygen token pipe send receive regions doctor bench health version") {
		_, examples, _ := strings.Cut(bare.Run(t, name, "--help").ExpectSuccess(), "Examples:")
		if !strings.Contains(examples, "culvert "+name) || !strings.Contains(overview, "\n  "+name+" ") {
			t.Errorf("%s has no example, or is not in the overview", name)
		}
	}
}

func TestMistakesGetOneLineWithTheCure(t *testing.T) {
	t.Parallel()
	shell := bare.With("CULVERT_BIND=127.0.0.1", "CULVERT_API_KEYS= ", "CULVERT_RELAY_SECRET=")
	for command, words := range map[string][]string{
		"broker":                      {"--signing-key", "culvert keygen", "CULVERT_API_KEYS", "CULVERT_RELAY_SECRET"},
		"broker --signing-key=no.pem": {"no.pem", "culvert keygen"},
		"relay":                       {"BLITZ_RELAY_CONNECTION_KEY", "--broker", "CULVERT_RELAY_SECRET"},
		"relay --broker=x":            {"CULVERT_RELAY_SECRET", "openssl rand"},
		"serve":                       {"CULVERT_API_KEYS", "BLITZ_RELAY_CONNECTION_KEY"},
		"token":                       {"--match", "--pipe", "--player", "CULVERT_API_KEY"},
		"token --send false":          {"=false"},
		"pipe":                        {"--ticket"},
		"pipe --ticket=no.json":       {"read the ticket", "no.json"},
		"pipe --ticket=x --delivery":  {"--delivery", "--help"},
		"send":                        {"--ticket", "--to", "PATH"},
		"send --ticket=x --to=b .":    {"not a plain file"},
		"receive":                     {"--ticket", "--dir"},
		"receive --max-size=lots":     {"--max-size", "2GiB"},
		"dev -l loud":                 {"Information"},
		"dev --broker-port=70000":     {"65535"},
		"serve --pubilc-host=x":       {"did you mean --public-host?"},
		"--prot 7770":                 {"did you mean --port?"},
		"server":                      {"unknown command"},
	} {
		p := shell.Run(t, strings.Fields(command)...)
		p.ExpectFailure(words...)
		if strings.Count(p.Stderr.String(), "\n") != 1 || p.Stdout.String() != "" {
			t.Errorf("culvert %s printed more than one line", command)
		}
	}
}

func TestDevHonoursVariables(t *testing.T) {
	t.Parallel()
	shell := withSecrets.With("CULVERT_LOG_LEVEL=NONE", "CULVERT_PIPE_PORT=0", "CULVERT_BROKER_PORT=overridden")
	dev := startServer(t, shell, "dev", "--broker-port=0", "--port=0", "--http-port=0")
	ticket := newTicket(t, bare.With("CULVERT_API_KEY="+apiKey), "alice", "--broker", brokerURL(dev))
	expectText(t, ticket.App+" "+ticket.Relay.Region, "game local")
	dev.Stop()
	if strings.Contains(dev.Stdout.String(), "level=") {
		t.Error("dev logged at level None")
	}
	shell.Run(t, "dev").ExpectFailure("CULVERT_BROKER_PORT", "overridden")
}

func TestRelayWithTheWrongSecretExits(t *testing.T) {
	t.Parallel()
	shell := bare.With("CULVERT_RELAY_SECRET=not-the-brokers-secret", "CULVERT_BROKER="+brokerURL(startBroker(t)))
	shell.Run(t, "relay", "--bind=127.0.0.1", "--pipe-port=0").ExpectFailure("secret")
}

func TestUnknownVariablesAreWarnedOf(t *testing.T) {
	t.Parallel()
	p := bare.With("CULVERT_RELAY_SECERT=hidden", "CULVERT_ZZZ=1", "CULVERT_BLANK=", "CULVERT_API_KEYS_FILE=x", "CULVERT_RATE=1",
		"CULVERT_VERSION=1", "CULVERT_SERVICE_HOST=x", "CULVERT_PORT_7770_UDP_PROTO=udp", "CULVERT_EU_PORT=udp://x").Run(t, "keygen")
	p.ExpectSuccess()
	expectText(t, p.Stderr.String(),
		"culvert: warning: CULVERT_RELAY_SECERT is not a setting, and is ignored: did you mean CULVERT_RELAY_SECRET?\n"+
			"culvert: warning: CULVERT_ZZZ is not a setting, and is ignored\n")
}

func TestAWeakSecretAndAPortInUseGetOneLineEach(t *testing.T) {
	t.Parallel()
	shell := withSecrets.With("CULVERT_API_KEYS=a:hunter2,b:hunter3", "CULVERT_BIND=127.0.0.1", "CULVERT_DATA_DIR="+t.TempDir())
	first := startServer(t, shell.With("CULVERT_RELAY_SECRET=hunter4"), "serve", "--broker-port=0", "--pipe-port=0")
	for flag, label := range map[string]string{"--broker-port": "Broker URL", "--pipe-port": "Relay"} {
		port := portOf(t, first, label)
		second := shell.Run(t, "serve", "--broker-port=0", "--pipe-port=0", "--data-dir", t.TempDir(), flag, port)
		second.ExpectFailure(port, "in use")
		if strings.Count(second.Stderr.String(), "\n") != 1 {
			t.Errorf("a taken %s printed more than one line", flag)
		}
	}
	first.Stop()
	if log := first.Stdout.String(); strings.Count(log, "guess") != 2 || strings.Contains(log, "hunter") {
		t.Errorf("want one warning for each variable, without its secrets: %s", log)
	}
}
