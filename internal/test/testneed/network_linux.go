package testneed

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

const insideVariable = "CULVERT_TEST_OWN_NETWORK"

// OwnNetwork runs a top-level test's body in a new process whose network has only loopback, where it may bind
// the wildcard.
func OwnNetwork(t *testing.T, body func()) {
	t.Helper()
	Root(t)
	ip := Program(t, "ip")
	if os.Getenv(insideVariable) == t.Name() {
		if output, err := exec.Command(ip, "link", "set", "lo", "up").CombinedOutput(); err != nil {
			t.Fatalf("bring loopback up: %v: %s", err, output)
		}
		body()
		return
	}
	child := exec.CommandContext(t.Context(), os.Args[0],
		"-test.run=^"+regexp.QuoteMeta(t.Name())+"$", "-test.v", "-test.timeout=2m")
	child.Env = append(os.Environ(), insideVariable+"="+t.Name())
	child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if output, err := child.CombinedOutput(); child.Process == nil {
		Missing(t, "the right to make a network namespace")
	} else if err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
		t.Fatalf("%v:\n%s", err, output)
	}
}
