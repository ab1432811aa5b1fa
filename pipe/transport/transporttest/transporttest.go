// Package transporttest checks that a transport keeps the promises of package transport.
package transporttest

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
)

// Run tests tr on 127.0.0.1, with one subtest for each promise. The transport must use TLS.
func Run(t *testing.T, tr transport.Transport) {
	check := func(name string, promise func(*fixture)) {
		t.Run(name, func(t *testing.T) { promise(newFixture(t, tr)) })
	}
	check("BytesFlowBothWays", bytesFlowBothWays)
	check("ConnectionsAreSeparate", connectionsAreSeparate)
	check("SilentPeerHoldsUpNobody", silentPeerHoldsUpNobody)
	check("DiallerBlocksUntilClosed", func(f *fixture) { client, _ := f.connect(); closeUnblocks(f, client) })
	check("ListenerSideBlocksUntilClosed", func(f *fixture) { _, server := f.connect(); closeUnblocks(f, server) })
	check("PeerSeesClose", peerSeesClose)
	check("WrongPinIsRefused", wrongPinIsRefused)
	check("CancelledDialFails", cancelledDialFails)
	check("ContextBoundsOnlyTheDial", contextBoundsOnlyTheDial)
	check("ListenerCloseEndsAccept", listenerCloseEndsAccept)
	check("Datagrams", datagrams)
	check("Endpoints", endpoints)
	check("Info", info)
	check("TLSConfigIsLeftAlone", tlsConfigIsLeftAlone)
}

func randomBytes(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.Read(data) // never fails
	return data
}

// carry writes random bytes in pieces of the given sizes, and reads them back in pieces of another.
func (f *fixture) carry(from, to transport.Conn, sizes ...int) <-chan error {
	var pieces [][]byte
	for _, size := range sizes {
		pieces = append(pieces, randomBytes(size))
	}
	want := slices.Concat(pieces...)
	wrote := f.start(func() error {
		for _, piece := range pieces {
			if n, err := from.Write(piece); err != nil || n != len(piece) {
				return errors.Join(fmt.Errorf("wrote %d of %d bytes", n, len(piece)), err)
			}
			clear(piece) // the slice is the caller's again
		}
		return nil
	})
	return f.start(func() error {
		got := make([]byte, len(want))
		for piece := range slices.Chunk(got, 777) {
			if _, err := io.ReadFull(to, piece); err != nil {
				return err
			}
		}
		if !bytes.Equal(got, want) {
			return errors.New("the bytes read are not the bytes written")
		}
		return <-wrote
	})
}

func bytesFlowBothWays(f *fixture) {
	client, server := f.connect()
	sizes := []int{1, 0, 100, 4096, 65537, 4 << 20, 1}
	up, down := f.carry(client, server, sizes...), f.carry(server, client, sizes...)
	f.finish("bytes to the listener", up)
	f.finish("bytes to the dialler", down)
}

func connectionsAreSeparate(f *fixture) {
	firstClient, firstServer := f.connect()
	client, server := f.connect()
	_, _ = firstClient.Close(), firstServer.Close()
	f.finish("bytes on one connection after another has closed", f.carry(server, client, 1000))
}

func silentPeerHoldsUpNobody(f *fixture) {
	silent := f.dial()
	f.connect()
	f.greet(silent)
}

// fill writes to a peer that does not read, and returns the Write that blocks.
func (f *fixture) fill(conn transport.Conn) <-chan error {
	const chunkSize, tooMuch = 64 << 10, 64 << 20
	chunk := make([]byte, chunkSize)
	for range tooMuch / chunkSize {
		write := f.start(func() error {
			_, err := conn.Write(chunk)
			return err
		})
		select {
		case err := <-write:
			f.must("Write to a peer that is not reading", err)
		case <-time.After(250 * time.Millisecond): // a slow machine can only end this early, never fail it
			return write
		}
	}
	f.Fatalf("Write took %d MiB that the peer has not read, and must block instead", tooMuch>>20)
	return nil
}

func read(conn transport.Conn) func() error {
	return func() error {
		_, err := conn.Read(make([]byte, 1))
		return err
	}
}

func closeUnblocks(f *fixture, conn transport.Conn) {
	blocked := map[string]<-chan error{"Read": f.start(read(conn))}
	if datagrams, ok := conn.(transport.DatagramConn); ok {
		blocked["ReceiveDatagram"] = f.start(func() error {
			_, err := datagrams.ReceiveDatagram()
			return err
		})
	}
	write := f.fill(conn)
	first, second := f.start(conn.Close), f.start(conn.Close)
	f.await("Close", first)
	f.await("a second Close", second)
	f.await("Write to return after Close", write)
	blocked["a later Write"] = f.start(func() error {
		_, err := conn.Write([]byte{0})
		return err
	})
	for call, result := range blocked {
		if f.result(call+" to return after Close", result) == nil {
			f.Errorf("%s succeeded after Close", call)
		}
	}
}

func peerSeesClose(f *fixture) {
	client, server := f.connect()
	otherClient, otherServer := f.connect()
	_, _ = client.Close(), otherServer.Close()
	for _, peer := range []transport.Conn{server, otherClient} {
		if f.result("Read to notice the peer's Close", f.start(read(peer))) == nil {
			f.Error("Read returned a byte that was never written")
		}
	}
}

func (f *fixture) dialError(ctx context.Context, config *tls.Config) error {
	return f.result("Dial to fail", f.start(func() error {
		conn, err := f.transport.Dial(ctx, f.url, config)
		if err == nil {
			_ = conn.Close()
		}
		return err
	}))
}

func wrongPinIsRefused(f *fixture) {
	config, err := trust.RelayClient([]string{strings.Repeat("0", 64)}, nil)
	f.must("make a pin", err)
	if err := f.dialError(f.Context(), config); !errors.Is(err, pipe.ErrPinMismatch) {
		f.Errorf("Dial returned %v, want the TLS check's error in the chain", err)
	}
	f.connect()
}

func cancelledDialFails(f *fixture) {
	ctx, cancel := context.WithCancel(f.Context())
	cancel()
	if err := f.dialError(ctx, f.clientTLS); !errors.Is(err, context.Canceled) {
		f.Errorf("Dial returned %v, want context.Canceled in the chain", err)
	}
}

func contextBoundsOnlyTheDial(f *fixture) {
	ctx, cancel := context.WithTimeout(f.Context(), patience)
	client, err := f.transport.Dial(ctx, f.url, f.clientTLS)
	cancel()
	f.must("Dial", err)
	f.Cleanup(func() { _ = client.Close() })
	f.finish("bytes after the dial's context has ended", f.carry(f.greet(client), client, 1<<20))
}

func listenerCloseEndsAccept(f *fixture) {
	f.finish("the listener's Close", f.start(f.listener.Close))
	waiting := f.result("Accept to return after Close", f.acceptErr)
	later := f.result("a later Accept", f.start(f.acceptAll))
	if !errors.Is(waiting, net.ErrClosed) || !errors.Is(later, net.ErrClosed) {
		f.Errorf("Accept returned %v and then %v, want net.ErrClosed", waiting, later)
	}
}

func datagrams(f *fixture) {
	clientConn, serverConn := f.connect()
	client, clientHas := clientConn.(transport.DatagramConn)
	server, serverHas := serverConn.(transport.DatagramConn)
	if clientHas != serverHas {
		f.Fatal("only one end is a DatagramConn")
	}
	if !clientHas {
		f.Skip("the transport has no datagrams")
	}
	// With one in flight at a time loopback loses none, and a doubled one would be taken for the next.
	for _, size := range []int{transport.MaxDatagramSize, 1, 100, transport.MaxDatagramSize} {
		for _, way := range [][2]transport.DatagramConn{{client, server}, {server, client}} {
			want := randomBytes(size)
			f.finish(fmt.Sprintf("a datagram of %d bytes", size), f.start(func() error {
				sent := bytes.Clone(want)
				if err := way[0].SendDatagram(sent); err != nil {
					return err
				}
				clear(sent)
				got, err := way[1].ReceiveDatagram()
				if err == nil && !bytes.Equal(got, want) {
					return errors.New("the datagram received is not the one sent")
				}
				return err
			}))
		}
	}
}

func endpoints(f *fixture) {
	for _, host := range []string{"relay.example", "192.0.2.1", "2001:db8::1"} {
		for _, endpoint := range f.listener.Endpoints(host) {
			if u, err := url.Parse(endpoint.URL); err != nil || u.Hostname() != host || endpoint.Transport == "" {
				f.Errorf("Endpoints(%q) gave %+v", host, endpoint)
			}
		}
	}
}

func info(f *fixture) {
	client, server := f.connect()
	for _, got := range []transport.Info{client.Info(), server.Info()} {
		if got.Transport != f.transport.Name() || got.RemoteAddr == nil {
			f.Errorf("Info is %+v, want the name %q and an address", got, f.transport.Name())
		}
	}
}

// One configuration goes to every transport, at the same time.
func tlsConfigIsLeftAlone(f *fixture) {
	f.connect()
	for _, config := range []*tls.Config{f.clientTLS, f.serverTLS} {
		if config.NextProtos != nil || config.ServerName != "" {
			f.Errorf("NextProtos became %q and ServerName %q: change a clone", config.NextProtos, config.ServerName)
		}
	}
}
