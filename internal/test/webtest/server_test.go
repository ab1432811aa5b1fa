package webtest

import (
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/internal/test/testneed"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
)

func TestMain(m *testing.M) {
	code := e2e.Main(m)
	sharedFirefox.stop()
	os.Exit(code)
}

const (
	apiKey        = "test-api-key"
	adminToken    = "test-admin-token"
	connectionKey = "test-game"
	repository    = "../../.."
)

var withSecrets = e2e.Shell{}.With("CULVERT_API_KEYS="+apiKey, "CULVERT_ADMIN_TOKEN="+adminToken,
	"CULVERT_RELAY_SECRET=a-relay-secret-for-tests", "BLITZ_RELAY_CONNECTION_KEY="+connectionKey,
	"BLITZ_RELAY_HTTP_ADMIN_TOKEN="+adminToken)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// server is a process with a broker in it, and the game server that calls that.
type server struct {
	*e2e.Process
	t    *testing.T
	url  string
	game *gameserver.Client
}

// dependOnSources keeps go test from reusing a result after a change to what other programs build. It watches only the
// folders that a test reads.
var dependOnSources = sync.OnceFunc(func() {
	_ = filepath.WalkDir(repository, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == "node_modules" || entry.Name() == ".git") {
			return fs.SkipDir
		}
		return nil
	})
})

func startServer(t *testing.T, shell e2e.Shell, args ...string) *server {
	t.Helper()
	dependOnSources()
	s := &server{Process: shell.Start(t, args...), t: t}
	s.Stdout.Await("Ready.\n")
	s.url = s.Stdout.Field("Broker URL")
	var err error
	s.game, err = gameserver.NewClient(gameserver.Config{BrokerURL: s.url, APIKey: apiKey})
	must(t, err)
	t.Cleanup(func() { _ = s.game.Close() })
	return s
}

func startDev(t *testing.T) *server {
	t.Helper()
	return startServer(t, withSecrets, "dev", "--broker-port=0", "--pipe-port=0", "--port=0", "--http-port=0")
}

func (s *server) ticket(match, pipe, player string) sdk.Ticket {
	s.t.Helper()
	ticket, err := s.game.Ticket(s.t.Context(), match, gameserver.Member{Player: player, Pipe: pipe})
	must(s.t, err)
	return ticket
}

// join seats a Go member.
func (s *server) join(match, pipe, player string) *sdk.Pipe {
	s.t.Helper()
	return s.joinAs(match, gameserver.Member{Player: player, Pipe: pipe})
}

func (s *server) joinAs(match string, member gameserver.Member) *sdk.Pipe {
	s.t.Helper()
	ticket, err := s.game.Ticket(s.t.Context(), match, member)
	must(s.t, err)
	client := sdk.NewClient(sdk.Config{})
	s.t.Cleanup(func() { _ = client.Close() }) // some have been kicked
	p, err := client.Join(s.t.Context(), ticket)
	must(s.t, err)
	return p
}

// command runs a program in a folder, and returns its output.
func command(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", program, args, err, output)
	}
	return string(output)
}

// nodeTool returns the path of a program from the repository's package.json.
func nodeTool(t *testing.T, name string) string {
	t.Helper()
	dependOnSources()
	return testneed.NodeTool(t, name)
}

// gameSite serves an empty page on an origin of its own, with the SDK as /index.js, /files/index.js and so on.
func gameSite(t *testing.T) (url string) {
	t.Helper()
	dir := t.TempDir()
	sources, err := filepath.Glob(filepath.Join(repository, "sdk/js/src/*/index.ts"))
	must(t, err)
	sources = slices.DeleteFunc(sources, func(path string) bool { return filepath.Base(filepath.Dir(path)) == "node" })
	command(t, ".", nodeTool(t, "esbuild"), append(sources, filepath.Join(repository, "sdk/js/src/index.ts"),
		"--bundle", "--splitting", "--format=esm", "--outdir="+dir)...)
	return serveFolder(t, dir)
}

func serveFolder(t *testing.T, dir string) (url string) {
	routes := http.NewServeMux()
	routes.Handle("/", http.FileServer(http.Dir(dir)))
	routes.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `<!doctype html><title>A game</title><link rel="icon" href="data:,">`)
	})
	site := httptest.NewServer(routes)
	t.Cleanup(site.Close)
	return site.URL
}
