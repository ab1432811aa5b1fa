// Package e2e runs the real culvert binary for tests. It waits on what processes print, never on the clock.
package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"
)

// Module is the import path of the repository's root.
const Module = "github.com/culvert/culvert"

var binary string // set by Build

// Main builds the binary once, runs the tests and returns their exit code. Call it from TestMain.
func Main(m *testing.M) int {
	dir, err := os.MkdirTemp("", "culvert-e2e-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer os.RemoveAll(dir)
	if err := Build(dir); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer claimProcessors()()
	return m.Run()
}

// Build puts the binary that shells run into dir.
func Build(dir string) error {
	binary = filepath.Join(dir, "culvert.exe") // Windows needs the suffix, and no other system minds it
	build := exec.Command("go", "build", "-buildvcs=false", fmt.Sprintf("-race=%t", Racing()),
		"-o", binary, Module+"/cmd/culvert")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build culvert: %w\n%s", err, output)
	}
	return nil
}

// Racing reports whether the race detector is on, which makes everything about ten times slower.
func Racing() bool {
	build, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
