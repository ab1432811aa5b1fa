package processtest

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/internal/test/testneed"
)

const repositoryRoot = "../../.."

// TestComposeServicesCarryMessages follows docs/deploy.md, with a process in place of each container.
func TestComposeServicesCarryMessages(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"docker-compose", "openssl", "redis-server", "redis-cli"} {
		testneed.Program(t, program)
	}
	testneed.OwnNetwork(t, func() {
		envFile := writeDocumentedEnv(t)
		services := composeServices(t, envFile)
		services["redis"].startOther(t)
		broker := services["broker"].startCulvert(t)

		pin := broker.Stdout.Field("Broker pin")
		services = composeServices(t, envFile, "CULVERT_BROKER_PIN="+pin)
		_, key, _ := strings.Cut(services["broker"].Environment["CULVERT_API_KEYS"], ":")
		game := bare.With("CULVERT_BROKER="+brokerURL(broker), "CULVERT_BROKER_PIN="+pin, "CULVERT_API_KEY="+key)
		services["broker"].expectPublished(t, brokerURL(broker))
		relays := map[string]*e2e.Process{}
		for _, region := range []string{"eu", "us"} {
			relays[region] = services["relay-"+region].startCulvert(t)
		}
		for region := range relays {
			t.Run(region, func(t *testing.T) {
				service, game := services["relay-"+region], game.With("CULVERT_REGION="+region)
				ticket := newTicket(t, game, "observer")
				if ticket.Relay.Region != region || ticket.BrokerPin != pin || len(ticket.Relay.CertificateHashes) == 0 {
					t.Errorf("the ticket is for another region, or pins too little: %+v", ticket)
				}
				for _, endpoint := range ticket.Relay.Endpoints {
					service.expectPublished(t, endpoint.URL)
				}
				service.expectTimeToDrain(t)
				converse(t, game)
			})
		}
		for _, relay := range relays {
			relay.Stop()
		}
		broker.Stop()
	})
}

func TestComposeHasNoDefaultSecrets(t *testing.T) {
	t.Parallel()
	needed := []string{"CULVERT_PUBLIC_HOST=x",
		"CULVERT_API_KEYS=x", "CULVERT_RELAY_SECRET=x", "CULVERT_REDIS_PASSWORD=x", "CULVERT_SIGNING_KEY=x"}
	if token := composeServices(t, ".env.example", needed...)["broker"].Environment["CULVERT_ADMIN_TOKEN"]; token != "" {
		t.Errorf("the admin token defaults to %q", token)
	}
	for i, pair := range needed {
		name, _, _ := strings.Cut(pair, "=")
		output, err := composeConfig(t, ".env.example", slices.Concat(needed[:i], needed[i+1:])).CombinedOutput()
		if err == nil || !strings.Contains(string(output), name) {
			t.Errorf("without %s: got %v, %.200s; want a refusal that names it", name, err, output)
		}
	}
}

// writeDocumentedEnv runs the manual's own command.
func writeDocumentedEnv(t *testing.T) (path string) {
	t.Helper()
	manual, err := os.ReadFile(filepath.Join(repositoryRoot, "docs", "deploy.md"))
	if err != nil {
		t.Fatal(err)
	}
	script := exec.Command("sh", "-ec", string(regexp.MustCompile(`(?ms)^\(umask 077.*?^\)$`).Find(manual)))
	script.Dir, script.Env = t.TempDir(), append(os.Environ(), "host=127.0.0.1")
	if output, err := script.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return filepath.Join(script.Dir, ".env")
}

func composeConfig(t *testing.T, envFile string, env []string) *exec.Cmd {
	cmd := exec.Command(testneed.Program(t, "docker-compose"), "--env-file", envFile, "config", "--format=json")
	cmd.Dir, cmd.Env = repositoryRoot, append([]string{"HOME=" + t.TempDir()}, env...)
	return cmd
}

type composeService struct {
	Command         []string
	Environment     map[string]string
	Healthcheck     struct{ Test []string }
	Ports           []composePort
	StopGracePeriod string `json:"stop_grace_period"`
}

type composePort struct {
	Target              json.Number
	Published, Protocol string
}

func composeServices(t *testing.T, envFile string, env ...string) map[string]composeService {
	t.Helper()
	cmd := composeConfig(t, envFile, env)
	cmd.Stderr = t.Output()
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("docker-compose config: %v", err)
	}
	// These are the engine's jobs: to resolve the names of services, and to undo the escaping of dollars.
	asEngine := strings.NewReplacer("//redis:", "//127.0.0.1:", "//broker:", "//127.0.0.1:", "$$", "$")
	var project struct{ Services map[string]composeService }
	if err := json.Unmarshal([]byte(asEngine.Replace(string(output))), &project); err != nil {
		t.Fatal(err)
	}
	return project.Services
}

func (s composeService) env() (pairs []string) {
	for name, value := range s.Environment {
		pairs = append(pairs, name+"="+value)
	}
	return pairs
}

// startCulvert returns once the health check, which fails without the service, passes.
func (s composeService) startCulvert(t *testing.T) *e2e.Process {
	t.Helper()
	shell := bare.With(s.env()...)
	if !slices.Equal(s.Healthcheck.Test[:2], []string{"CMD", "culvert"}) {
		t.Fatalf("the image has only culvert, so it cannot run %q", s.Healthcheck.Test)
	}
	check := s.Healthcheck.Test[2:]
	shell.Run(t, check...).ExpectFailure()
	server := startServer(t, shell, s.Command...)
	eventually(t, func() error {
		if result := shell.Run(t, check...); result.Wait() != 0 {
			return fmt.Errorf("%v: %s", check, result.Stderr)
		}
		return nil
	})
	return server
}

func (s composeService) startOther(t *testing.T) {
	t.Helper()
	dir := t.TempDir()
	command := func(args []string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Dir, cmd.Env = dir, append(s.env(), "PATH="+os.Getenv("PATH"))
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		return cmd
	}
	server := command(s.Command)
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() }) // the test's end has killed it
	eventually(t, func() error { return command(s.Healthcheck.Test[1:]).Run() })
}

// expectPublished checks that a URL given to players is encrypted, and would reach the container.
func (s composeService) expectPublished(t *testing.T, rawURL string) {
	t.Helper()
	u, err := url.Parse(rawURL)
	if err != nil {
		t.Fatal(err)
	}
	protocol, encrypted := map[string]string{"quic": "udp", "wss": "tcp", "https": "tcp"}[u.Scheme]
	if !encrypted || !slices.Contains(s.Ports, composePort{json.Number(u.Port()), u.Port(), protocol}) {
		t.Errorf("%s is in the clear, or not among the published ports %v", rawURL, s.Ports)
	}
}

func (s composeService) expectTimeToDrain(t *testing.T) {
	t.Helper()
	const timeToMove = 5 * time.Second
	grace, _ := time.ParseDuration(s.StopGracePeriod)
	if drain, err := time.ParseDuration(s.Environment["CULVERT_DRAIN_TIMEOUT"]); err != nil || grace < drain+timeToMove {
		t.Errorf("a stop grace period of %v cuts short a drain of %v (%v)", grace, drain, err)
	}
}
