package e2e

import (
	"cmp"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Patience bounds every wait. Only a failing test uses it up.
const Patience = time.Minute

// Shell says how processes are run. The zero value has none of culvert's variables, whatever the tester's shell has.
type Shell struct {
	// Env holds NAME=value pairs.
	Env []string
	// Namespace is a network namespace from [LinkedNamespaces].
	Namespace string
	// Core, if set, is the one processor that it may run on.
	Core string
	// Stdout replaces the recording of standard output.
	Stdout *os.File
	// Program is run in place of culvert.
	Program string
}

// With returns a shell with more variables.
func (s Shell) With(env ...string) Shell {
	s.Env = slices.Concat(s.Env, env)
	return s
}

// Process is one run of culvert. It is killed when its test ends.
type Process struct {
	Stdout, Stderr *Output

	t      testing.TB
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	exited chan struct{}
}

// Start runs culvert in an empty directory, with its standard input open.
func (s Shell) Start(t testing.TB, args ...string) *Process {
	t.Helper()
	cmd := exec.Command(cmp.Or(s.Program, binary), args...)
	if s.Core != "" {
		cmd = exec.Command("taskset", slices.Concat([]string{"-c", s.Core}, cmd.Args)...)
	}
	if s.Namespace != "" {
		cmd = exec.Command("ip", slices.Concat([]string{"netns", "exec", s.Namespace}, cmd.Args)...)
	}
	p := &Process{t: t, cmd: cmd, exited: make(chan struct{})}
	p.Stdout, p.Stderr = newOutput(t, p.exited), newOutput(t, p.exited)
	cmd.Dir, cmd.Stdout, cmd.Stderr = t.TempDir(), p.Stdout, p.Stderr
	cmd.Env = slices.Concat(inheritedEnv(), []string{"XDG_STATE_HOME=" + cmd.Dir}, s.Env) // not the tester's own
	if s.Stdout != nil {
		cmd.Stdout = s.Stdout
	}
	var err error
	if p.stdin, err = cmd.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // Wait reads the exit code from ProcessState
	}()
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			t.Logf("culvert %s\nstdout: %.4000s\nstderr: %.4000s", strings.Join(args, " "), p.Stdout, p.Stderr)
		}
	})
	return p
}

// Run runs culvert with no input, and returns once it has exited.
func (s Shell) Run(t testing.TB, args ...string) *Process {
	t.Helper()
	p := s.Start(t, args...)
	p.EndInput()
	p.Wait()
	return p
}

func inheritedEnv() []string {
	env := slices.DeleteFunc(os.Environ(), func(pair string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(pair), "=")
		return strings.HasPrefix(name, "CULVERT_") || strings.HasPrefix(name, "BLITZ_RELAY_") ||
			strings.HasSuffix(name, "_PROXY")
	})
	return append(env, "GORACE=atexit_sleep_ms=0 halt_on_error=1")
}

// ID is the process's id.
func (p *Process) ID() int { return p.cmd.Process.Pid }

// Type writes to standard input. A process that exits without reading it all is judged by its exit.
func (p *Process) Type(text string) { _, _ = io.WriteString(p.stdin, text) }

// EndInput closes standard input.
func (p *Process) EndInput() { _ = p.stdin.Close() }

// Kill ends the process with no warning, and waits for it.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it may have exited
	<-p.exited
}

// Signal sends a signal.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatal(err)
	}
}

// Stop sends SIGTERM, and expects a clean exit.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	p.ExpectSuccess()
}

// Wait returns the exit code.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.t.Fatalf("%v did not exit", p.cmd.Args[1:])
	}
	return p.cmd.ProcessState.ExitCode()
}

// ExpectSuccess waits for exit code 0, and returns standard output.
func (p *Process) ExpectSuccess() string {
	p.t.Helper()
	if code := p.Wait(); code != 0 {
		p.t.Fatalf("%v exited with %d, want 0", p.cmd.Args[1:], code)
	}
	return p.Stdout.String()
}

// ExpectFailure waits for exit code 1, and a last line on standard error that has all the given words.
func (p *Process) ExpectFailure(words ...string) {
	p.t.Helper()
	if code := p.Wait(); code != 1 {
		p.t.Fatalf("%v exited with %d, want 1", p.cmd.Args[1:], code)
	}
	lines := strings.Split(strings.TrimSpace(p.Stderr.String()), "\n")
	last := lines[len(lines)-1]
	for _, word := range append([]string{"culvert: "}, words...) {
		if !strings.Contains(last, word) {
			p.t.Errorf("%v failed with %q, which lacks %q", p.cmd.Args[1:], last, word)
		}
	}
}
