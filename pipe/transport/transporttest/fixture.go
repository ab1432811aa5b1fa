package transporttest

import (
	"crypto/tls"
	"io"
	"sync"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/pipe/transport"
)

// patience only turns a hang into a failure with a name. No check measures speed.
const patience = 30 * time.Second

// fixture is a listener that, like a relay, accepts and reads all the time.
type fixture struct {
	*testing.T
	transport            transport.Transport
	serverTLS, clientTLS *tls.Config
	listener             transport.Listener
	url                  string
	greeted              chan transport.Conn // accepted connections whose first byte has been read
	acceptErr            <-chan error
	running              sync.WaitGroup
}

func newFixture(t *testing.T, tr transport.Transport) *fixture {
	f := &fixture{T: t, transport: tr, greeted: make(chan transport.Conn)}
	certificate, err := trust.NewRotating(nil)
	f.must("make a certificate", err)
	f.serverTLS = &tls.Config{GetCertificate: certificate.GetCertificate}
	f.clientTLS, err = trust.RelayClient(certificate.Hashes(), nil)
	f.must("pin the certificate", err)
	f.listener, err = tr.Listen("127.0.0.1:0", f.serverTLS)
	f.must("Listen", err)
	t.Cleanup(func() {
		_ = f.listener.Close()
		f.await("calls to return after Close", inBackground(func() error { f.running.Wait(); return nil }))
	})
	f.acceptErr = f.start(f.acceptAll)
	for _, endpoint := range f.listener.Endpoints("127.0.0.1") {
		if endpoint.Transport == tr.Name() {
			f.url = endpoint.URL
			return f
		}
	}
	t.Fatalf("Endpoints lists none for %q", tr.Name())
	return nil
}

func (f *fixture) acceptAll() error {
	for {
		conn, err := f.listener.Accept()
		if err != nil {
			return err
		}
		f.running.Go(func() {
			<-f.Context().Done()
			_ = conn.Close()
		})
		f.running.Go(func() {
			if _, err := io.ReadFull(conn, make([]byte, 1)); err == nil {
				select {
				case f.greeted <- conn:
				case <-f.Context().Done():
				}
			}
		})
	}
}

func (f *fixture) dial() transport.Conn {
	f.Helper()
	var conn transport.Conn
	f.finish("Dial", f.start(func() (err error) {
		conn, err = f.transport.Dial(f.Context(), f.url, f.clientTLS)
		return err
	}))
	f.Cleanup(func() { _ = conn.Close() })
	return conn
}

// greet writes first, as a dialler must, and returns the listener's end.
func (f *fixture) greet(client transport.Conn) transport.Conn {
	f.Helper()
	_, err := client.Write([]byte{0})
	f.must("the first Write", err)
	select {
	case server := <-f.greeted:
		return server
	case <-time.After(patience):
		f.Fatal("the listener never received the dialler's first byte")
		return nil
	}
}

func (f *fixture) connect() (client, server transport.Conn) {
	f.Helper()
	client = f.dial()
	return client, f.greet(client)
}

// start runs a call that closing the connections or the listener will end.
func (f *fixture) start(call func() error) <-chan error {
	result := make(chan error, 1)
	f.running.Go(func() { result <- call() })
	return result
}

func inBackground(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return result
}

// result waits for a call to return.
func (f *fixture) result(what string, call <-chan error) error {
	f.Helper()
	select {
	case err := <-call:
		return err
	case <-time.After(patience):
		f.Fatalf("still waiting for %s after %v", what, patience)
		return nil
	}
}

// await waits for a call whose error does not matter.
func (f *fixture) await(what string, call <-chan error) {
	f.Helper()
	_ = f.result(what, call)
}

// finish waits for a call that must succeed.
func (f *fixture) finish(what string, call <-chan error) {
	f.Helper()
	f.must(what, f.result(what, call))
}

func (f *fixture) must(what string, err error) {
	f.Helper()
	if err != nil {
		f.Fatalf("%s: %v", what, err)
	}
}
