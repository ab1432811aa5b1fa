// Package testneed skips a test that needs more than Go, and says what. With CULVERT_TEST_ALL=1 the test fails
// instead, so that CI cannot pass by skipping.
package testneed

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Missing ends the test for want of something.
func Missing(t testing.TB, need string) {
	t.Helper()
	if os.Getenv("CULVERT_TEST_ALL") == "1" {
		t.Fatalf("needs %s, and CULVERT_TEST_ALL=1 forbids skipping", need)
	}
	t.Skipf("needs %s", need)
}

// Root ends the test unless it runs as root.
func Root(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Missing(t, "root")
	}
}

// Program returns the path of a program, or ends the test.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name+" on the PATH")
	}
	return path
}

// NodeTool returns the path of a program from the repository's package.json, to a package beside this one.
func NodeTool(t testing.TB, name string) string {
	t.Helper()
	Program(t, "node")
	path, err := filepath.Abs(filepath.Join("../../../node_modules/.bin", name))
	if _, missing := os.Stat(path); err != nil || missing != nil {
		Missing(t, "Node's packages: run npm ci")
	}
	return path
}
