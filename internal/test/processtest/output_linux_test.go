package processtest

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/internal/test/testneed"
)

// binaryPath is for tests that need sh to start culvert.
func binaryPath(t *testing.T) string {
	t.Helper()
	dev, _ := startDev(t)
	defer dev.Kill()
	return must(os.Readlink(fmt.Sprintf("/proc/%d/exe", dev.ID())))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestNothingThatHappensToTheLogStopsAServer(t *testing.T) {
	t.Parallel()
	binary := binaryPath(t)
	newPipe := func(t *testing.T) (reader, writer *os.File) {
		reader, writer, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _, _ = reader.Close(), writer.Close() })
		return reader, writer
	}
	for name, open := range map[string]func(*testing.T) *os.File{
		"closed": func(t *testing.T) *os.File {
			reader, writer := newPipe(t)
			_ = reader.Close()
			return writer
		},
		"stalled": func(t *testing.T) *os.File {
			_, writer := newPipe(t)
			must(writer.Write(make([]byte, must(unix.FcntlInt(writer.Fd(), unix.F_GETPIPE_SZ, 0)))))
			return writer
		},
		"full": func(t *testing.T) *os.File {
			file := must(os.OpenFile("/dev/full", os.O_WRONLY, 0))
			t.Cleanup(func() { _ = file.Close() })
			return file
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			port, metrics := fmt.Sprint(testneed.Port(t)), fmt.Sprint("127.0.0.1:", testneed.Port(t))
			shell := loopbackServe(t).With("CULVERT_API_KEYS="+apiKey, "CULVERT_MISSPELT=warned of on standard error")
			shell.Program, shell.Stdout = "sh", open(t)
			serve := shell.Start(t, "-c", `exec "$0" "$@" 2>&1`, binary, "serve", "--broker-port", port, "--metrics-addr", metrics)
			eventually(t, func() error {
				conn, err := net.DialTimeout("tcp", metrics, e2e.Patience)
				if err != nil {
					return err
				}
				return conn.Close()
			})
			converse(t, bare.With("CULVERT_BROKER=http://127.0.0.1:"+port, "CULVERT_API_KEY="+apiKey))
			failed := scraped(callHTTP(t, "GET", "http://"+metrics+"/metrics", "")).value(t, `log_drops_total{reason="write_failed"}`)
			if (failed == 0) != (name == "stalled") {
				t.Errorf("%v lines are counted as failed", failed)
			}
			serve.Stop()
		})
	}
}

func TestServeKeepsItsKeyInEveryFolder(t *testing.T) {
	t.Parallel()
	binary := binaryPath(t)
	keysFrom := func(home, folder string, flags ...string) string {
		shell := loopbackServe(t).With("CULVERT_API_KEYS="+apiKey, "CULVERT_DATA_DIR=", "XDG_STATE_HOME=", "HOME="+home)
		shell.Program = "sh"
		serve := startServer(t, shell, append([]string{"-c", `cd "$0" && exec "$@"`, folder, binary, "serve"}, flags...)...)
		defer serve.Stop()
		keys := callHTTP(t, "GET", brokerURL(serve)+"/.well-known/jwks.json", "")
		if !strings.Contains(keys, "Ed25519") {
			t.Fatalf("the broker's keys are %s", keys)
		}
		return keys
	}
	usedHome, newHome, folder := t.TempDir(), t.TempDir(), t.TempDir()
	made := keysFrom(usedHome, t.TempDir())
	expectText(t, keysFrom(usedHome, t.TempDir()), made)

	local := keysFrom(newHome, folder, "--data-dir=culvert-data")
	expectText(t, keysFrom(newHome, folder), local)
	expectText(t, keysFrom(newHome, t.TempDir()), local)

	expectText(t, keysFrom(usedHome, folder), local)
	expectText(t, keysFrom(usedHome, t.TempDir()), made)
}
