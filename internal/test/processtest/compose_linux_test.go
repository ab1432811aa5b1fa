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

// TestComposeServicesCarryMessages has a process in place of each container, and a folder in place of the volumes.
func TestComposeServicesCarryMessages(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"docker-compose", "redis-server", "redis-cli"} {
		testneed.Program(t, program)
	}
	testneed.OwnNetwork(t, func() {
		services := composeServices(t, t.TempDir(), `CULVERT_REDIS_PASSWORD='a "quoted" \x41\\ $HOME & password\'`)
		pin := services["secrets"].run(t).Stdout.Field("Broker pin")
		services["redis"].startOther(t)
		broker := services["broker"].startCulvert(t)
		game := bare.With(services["game"].env()...)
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
		ready := e2e.Shell{Program: "sh"}.Start(t, services["ready"].Command[1:]...)
		ready.Stdout.Await("api-key")
		game.Run(t, strings.Fields(regexp.MustCompile(`run --rm game (.*)`).FindStringSubmatch(ready.Stdout.String())[1])...).ExpectSuccess()
		for _, relay := range relays {
			relay.Stop()
		}
		broker.Stop()
	})
}

func TestComposeMakesItsSecretsOnceAndTakesGivenOnes(t *testing.T) {
	t.Parallel()
	secretsAfter := func(dir string, env ...string) (all []string) {
		composeServices(t, dir, env...)["secrets"].run(t)
		for _, name := range []string{"broker/signing.pem", "broker/admin-token", "relay/relay-secret", "redis/redis-password", "game/api-key"} {
			secret, _ := os.ReadFile(filepath.Join(dir, name)) // a missing one is the same in both folders
			all = append(all, string(secret))
		}
		return all
	}
	dir := t.TempDir()
	first, other := secretsAfter(dir), secretsAfter(t.TempDir())
	if slices.ContainsFunc(first, func(secret string) bool { return slices.Contains(other, secret) }) || !slices.Equal(first, secretsAfter(dir)) {
		t.Error("a secret has a default, or changes with each start")
	}
	given := []string{other[0], "admin\n", "relay\n", "redis\n", "key\n"}
	if got := secretsAfter(dir, "CULVERT_SIGNING_KEY="+other[0], "CULVERT_ADMIN_TOKEN=admin", "CULVERT_RELAY_SECRET=relay",
		"CULVERT_REDIS_PASSWORD=redis", "CULVERT_API_KEYS=a:key,b:other"); !slices.Equal(got, given) {
		t.Errorf("got %q, want %q", got, given)
	}
}

type composeService struct {
	Command         []string
	Environment     map[string]string
	Healthcheck     struct{ Test []string }
	Ports           []composePort
	Volumes         []struct{ Target string }
	StopGracePeriod string `json:"stop_grace_period"`
}

type composePort struct {
	Target              json.Number
	Published, Protocol string
}

func composeServices(t *testing.T, volumes string, env ...string) map[string]composeService {
	t.Helper()
	cmd := exec.Command(testneed.Program(t, "docker-compose"), "--env-file", os.DevNull, "--profile=game", "config", "--format=json")
	cmd.Dir, cmd.Env, cmd.Stderr = repositoryRoot, append([]string{"HOME=" + t.TempDir()}, env...), t.Output()
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("docker-compose config: %v", err)
	}
	// These are the engine's jobs: to resolve the names of services, to mount volumes, and to undo the escaping of dollars.
	asEngine := strings.NewReplacer("//redis:", "//127.0.0.1:", "//broker:", "//127.0.0.1:", "/secrets", volumes, "$$", "$")
	var project struct{ Services map[string]composeService }
	if err := json.Unmarshal([]byte(asEngine.Replace(string(output))), &project); err != nil {
		t.Fatal(err)
	}
	for name, s := range project.Services {
		for _, folder := range regexp.MustCompile(regexp.QuoteMeta(volumes)+`/\w+`).FindAllString(fmt.Sprint(s.Command, s.Environment, s.Healthcheck), -1) {
			if name != "ready" && !slices.Contains(s.Volumes, struct{ Target string }{folder}) {
				t.Errorf("%s reads %s, which it does not mount", name, folder)
			}
		}
	}
	return project.Services
}

func (s composeService) run(t *testing.T) *e2e.Process {
	t.Helper()
	done := bare.With(s.env()...).Run(t, s.Command...)
	done.ExpectSuccess()
	return done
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
