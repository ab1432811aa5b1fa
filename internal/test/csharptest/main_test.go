package csharptest

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/internal/test/testneed"
)

// These tests mostly wait on the real clock, so several share a core.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // the flag exists, and takes any number
	os.Exit(e2e.Main(m))
}

var sdkFolder, _ = filepath.Abs("../../../sdk")

// dotnet runs the SDK's command, and leaves no build server behind.
func dotnet(dir string, args ...string) (string, error) {
	cmd := exec.Command("dotnet", args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(),
		"DOTNET_CLI_TELEMETRY_OPTOUT=1", "DOTNET_NOLOGO=1", "MSBUILDDISABLENODEREUSE=1", "UseSharedCompilation=false")
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("dotnet %v: %w\n%s", args, err, output)
	}
	return string(output), err
}

var build = sync.OnceValue(func() error {
	// go test caches a result until a file that the test itself has looked at changes.
	look := func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "artifacts" {
			return fs.SkipDir
		}
		_, statErr := os.Stat(path)
		return errors.Join(err, statErr)
	}
	_, err := dotnet(filepath.Join(sdkFolder, "csharp"), "build", "--configuration=Release", "Culvert.sln")
	for _, folder := range []string{"csharp", "unity", "scenarios", "js/src", "files/testdata", "../docs"} {
		err = errors.Join(err, filepath.WalkDir(filepath.Join(sdkFolder, folder), look))
	}
	return err
})

// platform is a runtime, and the target that is built for it.
type platform struct{ program, target string }

var platforms = []platform{{"dotnet", "net8.0"}, {"mono", "netstandard2.1"}}

// onEachPlatform runs a test in parallel on .NET and on Mono.
func onEachPlatform(t *testing.T, test func(*testing.T, platform)) {
	t.Helper()
	t.Parallel()
	for _, p := range platforms {
		t.Run(p.program, func(t *testing.T) {
			t.Parallel()
			p.need(t)
			test(t, p)
		})
	}
}

func (p platform) need(t testing.TB) {
	t.Helper()
	testneed.Program(t, "dotnet")
	testneed.Program(t, p.program)
	if err := build(); err != nil {
		t.Fatal(err)
	}
}

// start runs a program of sdk/csharp, by the name of its project.
func (p platform) start(t testing.TB, shell e2e.Shell, project string, args ...string) *e2e.Process {
	t.Helper()
	shell.Program = p.program
	assembly := filepath.Join(sdkFolder, "csharp/artifacts/bin", project, "release_"+p.target, project+".dll")
	return shell.Start(t, append([]string{assembly}, args...)...)
}

// startTest runs a class or a method of sdk/csharp/tests.
func (p platform) startTest(t testing.TB, shell e2e.Shell, args ...string) *e2e.Process {
	t.Helper()
	return p.start(t, shell, "Culvert.Tests", args...)
}

func TestTheLibrarysOwnTests(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, p platform) { t.Log(p.startTest(t, e2e.Shell{}).ExpectSuccess()) })
}
