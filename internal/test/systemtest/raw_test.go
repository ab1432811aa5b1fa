package systemtest

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/control/token"
	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/internal/driver"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/hub"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/sdk"
)

// wantCause checks that err is a reason with a message, by both errors.Is and errors.As.
func (w *world) wantCause(err error, want pipe.Reason) (message string) {
	w.Helper()
	w.wantErr(err, want)
	cause, ok := errors.AsType[*pipe.Error](err)
	if !ok || cause.Message == "" {
		w.Fatalf("%v holds no *pipe.Error with a message", err)
	}
	return cause.Message
}

func (w *world) wantText(text, part string) {
	w.Helper()
	if !strings.Contains(text, part) {
		w.Fatalf("%q does not mention %q", text, part)
	}
}

// rawClient speaks frames itself, to do what the SDK never would.
type rawClient struct {
	w    *world
	conn transport.Conn
	buf  []byte
}

func (p *player) dialRaw(relay api.Relay, via string) *rawClient {
	w := p.w
	w.Helper()
	config, err := trust.RelayClient(relay.CertificateHashes, nil)
	w.must(err)
	for _, endpoint := range relay.Endpoints {
		if endpoint.Transport == via {
			conn, err := transportOn(p.host, via).Dial(w.Context(), endpoint.URL, config)
			w.must(err)
			w.Cleanup(func() { _ = conn.Close() })
			return &rawClient{w: w, conn: conn}
		}
	}
	w.Fatalf("no endpoint for %s", via)
	return nil
}

var hello = frame.Hello{MinVersion: 1, MaxVersion: 1}

// joinRaw joins on channel 1.
func (p *player) joinRaw(ticket sdk.Ticket, via string) *rawClient {
	p.w.Helper()
	c := p.dialRaw(ticket.Relay, via)
	c.send(hello, frame.Join{Channel: 1, Window: 64 << 10, Token: ticket.Token})
	c.skipTo(frame.TypeJoined)
	return c
}

type rawBytes []byte

func (r rawBytes) Append(b []byte) []byte { return append(b, r...) }

func (c *rawClient) send(frames ...frame.Appender) {
	c.w.Helper()
	var b []byte
	for _, f := range frames {
		b = f.Append(b)
	}
	_, err := c.conn.Write(b)
	c.w.must(err)
}

func (c *rawClient) read() frame.Frame {
	c.w.Helper()
	for chunk := make([]byte, 4096); ; {
		f, rest, err := frame.Next(c.buf)
		if !errors.Is(err, io.ErrUnexpectedEOF) {
			c.w.must(err)
			c.buf = rest
			return f
		}
		n, err := c.conn.Read(chunk)
		if c.buf = append(c.buf, chunk[:n]...); n == 0 {
			c.w.must(err)
		}
	}
}

func (c *rawClient) skipTo(t frame.Type) []byte {
	c.w.Helper()
	for {
		if f := c.read(); f.Type == t {
			return f.Body
		}
	}
}

func (c *rawClient) wantClose(want pipe.Reason) {
	c.w.Helper()
	closed, err := frame.ParseClose(c.skipTo(frame.TypeClose))
	c.w.must(err)
	c.w.wantCause(closed.Cause, want)
}

func (c *rawClient) wantEnded(want pipe.Reason) {
	c.w.Helper()
	ended, err := frame.ParseEnded(c.skipTo(frame.TypeEnded))
	c.w.must(err)
	c.w.wantCause(ended.Cause, want)
}

// bareRelay is a hub on every transport with no broker, so that a test can sign what it likes and evict.
type bareRelay struct {
	*hub.Hub
	w        *world
	info     api.Relay
	signer   *token.Signer
	verifier *token.Verifier
}

func (w *world) startBareRelay() *bareRelay {
	r := &bareRelay{w: w, signer: token.NewSigner(w.brokerConfig(brokerIP).SigningKeys)}
	r.verifier = token.NewVerifier("run", relaySecret)
	r.verifier.Update(r.signer.Keys(), 0)
	r.Hub = hub.New(hub.Config{Verify: r.verifier.Verify})
	certificate, err := trust.NewRotating(time.Now)
	w.must(err)
	r.info = api.Relay{Run: "run", CertificateHashes: certificate.Hashes()}
	for _, name := range transportNames {
		config := &tls.Config{GetCertificate: certificate.GetCertificate}
		listener, err := transportOn(w.net.Host(relayIP), name).Listen(net.JoinHostPort(relayIP, "7772"), config)
		w.must(err)
		r.info.Endpoints = append(r.info.Endpoints, listener.Endpoints(relayIP)...)
		w.spawn(func(ctx context.Context) {
			var serving sync.WaitGroup
			defer serving.Wait()
			context.AfterFunc(ctx, func() { _ = listener.Close() })
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				serving.Go(func() { driver.Accept(conn, r.Hub, driver.Scheduling{}).Serve(ctx) })
			}
		})
	}
	return r
}

// ticket signs as a broker whose clock says now.
func (r *bareRelay) ticket(now time.Time, match grant.Match, player, name string) sdk.Ticket {
	g := grant.Grant{ID: 1, Match: match, Pipe: name, Player: player, Permissions: pipe.Permissions{Send: true, Receive: true}}
	text, err := r.signer.Sign(now, token.Lease{Grant: g, Since: now}, "run", now.Add(api.DefaultTTL))
	r.w.must(err)
	return sdk.Ticket{App: match.App, Match: match.Name, Pipe: name, Player: player, Token: text, Relay: r.info}
}

func matchOf(name, instance string) grant.Match {
	return grant.Match{App: "first", Name: name, Instance: instance, Generation: 1}
}
