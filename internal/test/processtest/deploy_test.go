package processtest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/internal/test/testneed"
)

const repositoryRoot = "../../.."

func deployFile(t *testing.T, name string) (path, text string) {
	t.Helper()
	path, _ = filepath.Abs(filepath.Join(repositoryRoot, "deploy", name)) // it fails only with no working directory
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return path, string(data)
}

func TestEveryMetricThatDeployFilesNameExists(t *testing.T) {
	t.Parallel()
	serve := startServer(t, withRooms.With(withSecrets.Env...), "serve", "--metrics-addr=127.0.0.1:0",
		"--domain=localhost", fmt.Sprint("--acme-directory=https://127.0.0.1:", testneed.Port(t)))
	converse(t, asGameServer(serve, apiKey).With("CULVERT_BROKER_PIN="+serve.Stdout.Field("Broker pin")))
	page := serve.Metrics()
	for _, file := range []string{"alerts.yml", "dashboard.json"} {
		_, text := deployFile(t, file)
		names := regexp.MustCompile(`\bculvert_\w+`).FindAllString(text, -1)
		for _, name := range names {
			if !strings.Contains(page, "\n"+name+" ") && !strings.Contains(page, "\n"+name+"{") {
				t.Errorf("%s names %s", file, name)
			}
		}
		if len(names) == 0 {
			t.Errorf("%s names no metric", file)
		}
	}
}

func TestAlertsFireAndTheDashboardsQueriesParse(t *testing.T) {
	t.Parallel()
	promtool := e2e.Shell{Program: testneed.Program(t, "promtool")}
	tests, _ := deployFile(t, "alerts_test.yml")
	promtool.Run(t, "test", "rules", tests).ExpectSuccess()

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	_, text := deployFile(t, "dashboard.json")
	if err := json.Unmarshal([]byte(strings.ReplaceAll(text, "$__rate_interval", "1m")), &dashboard); err != nil || len(dashboard.Panels) == 0 {
		t.Fatal("no panels: ", err)
	}
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: r%d, expr: %q}\n", len(rules), target.Expr)
		}
	}
	promtool.Run(t, "check", "rules", save(t, rules)).ExpectSuccess()
}

func TestTheSystemdUnitIsValidAndHardened(t *testing.T) {
	t.Parallel()
	analyze := e2e.Shell{Program: testneed.Program(t, "systemd-analyze")}
	_, text := deployFile(t, "culvert.service")
	unit := filepath.Join(t.TempDir(), "culvert.service")
	installed := strings.NewReplacer("/usr/local/bin/culvert", os.Args[0], "/bin/kill", os.Args[0]) // any programs that exist
	if err := os.WriteFile(unit, []byte(installed.Replace(text)), 0o600); err != nil {
		t.Fatal(err)
	}
	verified := analyze.Run(t, "verify", unit)
	if verified.ExpectSuccess(); strings.Contains(verified.Stderr.String(), "culvert.service:") { // an unknown key is only a warning
		t.Error(verified.Stderr)
	}
	analyze.Run(t, "security", "--offline=true", "--threshold=20", unit).ExpectSuccess()
}
