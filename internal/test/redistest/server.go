// Package redistest runs real Redis servers as children of a test, on loopback. They end with the test, which is
// skipped if redis-server is not installed.
package redistest

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/culvert/culvert/internal/test/testneed"
)

const (
	host = "127.0.0.1"
	// patience is only ever used up by a failure.
	patience = 30 * time.Second
)

// Options apply to every server of a deployment, Sentinel included.
type Options struct {
	Password string
	// TLS makes servers speak only TLS, and demand a client certificate.
	TLS bool
}

// access is what it takes to reach a deployment.
type access struct {
	password    string
	certificate *certificate // nil without TLS
}

func newAccess(t testing.TB, options Options) access {
	a := access{password: options.Password}
	if options.TLS {
		a.certificate = newCertificate(t)
	}
	return a
}

func (a access) url(topology, hosts, path string, query url.Values) string {
	u := url.URL{Scheme: "redis" + topology, Host: hosts, Path: path}
	if a.password != "" {
		u.User = url.UserPassword("", a.password)
	}
	if a.certificate != nil {
		u.Scheme = "rediss" + topology
		for _, option := range []string{"ca", "cert", "key"} {
			query.Set(option, a.certificate.file)
		}
	}
	u.RawQuery = query.Encode()
	return u.String()
}

// Server is one redis-server. It keeps nothing across a restart unless it is told to SAVE.
type Server struct {
	t       testing.TB
	access  access
	port    int
	dir     string
	command []string
	client  *redis.Client
	process *os.Process
	exited  chan struct{}
}

// Start runs a single server.
func Start(t testing.TB, options Options) *Server {
	t.Helper()
	return start(t, newAccess(t, options), nil)
}

func start(t testing.TB, access access, settings []string, flags ...string) *Server {
	t.Helper()
	program := testneed.Program(t, "redis-server")
	s := &Server{t: t, access: access, port: testneed.Port(t), dir: t.TempDir()}
	file := filepath.Join(s.dir, "redis.conf")
	check(t, os.WriteFile(file, []byte(strings.Join(append(s.settings(), settings...), "\n")+"\n"), 0o600))
	s.command = append([]string{program, file}, flags...)
	options := &redis.Options{Addr: s.Address(), Password: access.password, Protocol: 2, DisableIdentity: true}
	if access.certificate != nil {
		options.TLSConfig = access.certificate.client
	}
	s.client = redis.NewClient(options)
	t.Cleanup(func() {
		s.client.Close()
		s.Stop()
	})
	s.Restart()
	return s
}

func (s *Server) settings() []string {
	settings := []string{"bind " + host, fmt.Sprintf("dir %q", s.dir), `save ""`, "repl-diskless-sync-delay 0"}
	if password := strconv.Quote(s.access.password); s.access.password != "" {
		settings = append(settings, "requirepass "+password, "masterauth "+password)
	}
	if s.access.certificate == nil {
		return append(settings, fmt.Sprint("port ", s.port))
	}
	file := strconv.Quote(s.access.certificate.file)
	return append(settings, "port 0", fmt.Sprint("tls-port ", s.port), "tls-replication yes", "tls-cluster yes",
		"tls-cert-file "+file, "tls-key-file "+file, "tls-ca-cert-file "+file)
}

// Address is the server's host and port.
func (s *Server) Address() string { return net.JoinHostPort(host, strconv.Itoa(s.port)) }

// URL is what a broker needs to use the server, password and certificates included.
func (s *Server) URL() string { return s.access.url("", s.Address(), "", url.Values{}) }

// Client is connected to the server, and closed with the test.
func (s *Server) Client() *redis.Client { return s.client }

// Flush removes every key.
func (s *Server) Flush() {
	s.t.Helper()
	check(s.t, s.client.FlushAll(context.Background()).Err())
}

// Stop kills the server, if it runs.
func (s *Server) Stop() {
	if s.process != nil {
		_ = s.process.Kill() // it may have exited already
		<-s.exited
		s.process = nil
	}
}

// Restart stops the server if it runs, and returns when a new one answers on the same port.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	log, err := os.Create(filepath.Join(s.dir, "log"))
	check(s.t, err)
	defer log.Close()
	child := exec.Command(s.command[0], s.command[1:]...)
	child.Stdout, child.Stderr, child.SysProcAttr = log, log, dieWithParent()
	check(s.t, child.Start())
	s.process, s.exited = child.Process, make(chan struct{})
	go func() {
		defer close(s.exited)
		_ = child.Wait() // it ends by being killed
	}()
	// Only the log shows that it is this server that has the port.
	await(s.t, "redis-server to start", func() bool {
		output, err := os.ReadFile(log.Name())
		check(s.t, err)
		select {
		case <-s.exited:
			output, _ = os.ReadFile(log.Name())
			s.t.Fatalf("redis-server exited:\n%s", output)
		default:
		}
		return strings.Contains(string(output), "Ready to accept") || strings.Contains(string(output), "+monitor")
	})
	check(s.t, s.client.Ping(context.Background()).Err())
}

// RestartEmpty is Restart without what was saved.
func (s *Server) RestartEmpty() {
	s.t.Helper()
	s.Stop()
	check(s.t, os.RemoveAll(filepath.Join(s.dir, "dump.rdb")))
	s.Restart()
}

// says reports whether the answer to a command holds some text.
func (s *Server) says(text string, command ...any) bool {
	answer, err := s.client.Do(context.Background(), command...).Result()
	return err == nil && strings.Contains(fmt.Sprint(answer), text)
}

func await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
