package csharptest

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
)

func TestACSharpOwnerHostsObserversInBothLanguages(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, p platform) {
		alice, g := p.startTest(t, e2e.Shell{}, "Echo"), newGoSide(t)
		alice.Type("host 127.0.0.1:0\n")
		var address api.Relay
		g.must(json.Unmarshal([]byte(alice.Stdout.Field("Address")), &address))
		alice.Type("host " + g.hostOf(address) + "\n")
		alice.Stdout.Await("failed unavailable: cannot listen")
		silent, err := net.Dial("tcp", g.hostOf(address)) // it must not hold up the others, or the owner's end
		g.must(err)
		defer silent.Close()

		invite := func(address api.Relay, player string) sdk.Ticket {
			ticket, admission := gameserver.DirectTicket(address, "match", gameserver.Member{Player: player, Pipe: "game"})
			alice.Type(g.command("expect", admission))
			return ticket
		}
		proxied, cut := g.proxy(address)
		ticket := invite(proxied, "bob")
		g.refused(mispinned(ticket), pipe.ErrPinMismatch)
		bob, carol := g.join(ticket), g.join(invite(address, "carol"))
		g.refused(ticket, pipe.ErrTokenSpent)
		g.exchange(bob, "alice", cut)

		dan := p.startTest(t, e2e.Shell{}, "Echo")
		dan.Type(g.command("join", invite(address, "dan")))
		g.next(bob, sdk.EventJoined)
		g.exchange(bob, "dan", cut)

		alice.Type("kick bob\n")
		g.wantErr(g.next(bob, sdk.EventClosed).Err, pipe.ErrKicked)
		alice.EndInput()
		g.wantErr(g.next(carol, sdk.EventClosed).Err, pipe.ErrMatchEnded)
		dan.Stdout.Await("Closed match_ended")
		dan.EndInput()
		dan.ExpectSuccess()
		t.Log(alice.ExpectSuccess())
	})
}

func TestAGoOwnerHostsACSharpObserver(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, p platform) {
		bob, g := p.startTest(t, e2e.Shell{}, "Echo"), newGoSide(t)
		owner, err := g.client().Host(g.ctx, sdk.HostConfig{Player: "alice", Pipe: "game", Address: "127.0.0.1:0"})
		g.must(err)
		proxied, cut := g.proxy(owner.Address())
		bob.Type(g.command("invite", proxied))
		var ticket sdk.Ticket
		var admission api.Admission
		g.must(json.Unmarshal([]byte(bob.Stdout.Field("Ticket")), &ticket))
		g.must(json.Unmarshal([]byte(bob.Stdout.Field("Admission")), &admission))
		g.must(owner.Expect(admission))

		bob.Type(g.command("join", mispinned(ticket)) + g.command("join", ticket) + g.command("join", ticket))
		bob.Stdout.Await("failed pin_mismatch")
		bob.Stdout.Await("failed token_spent")
		g.next(owner.Pipe, sdk.EventJoined)
		g.exchange(owner.Pipe, "bob", cut)
		g.must(owner.Kick("bob"))
		bob.Stdout.Await("Closed kicked")

		ticket, admission = gameserver.DirectTicket(owner.Address(), "match", gameserver.Member{Player: "bob", Pipe: "game"})
		g.must(owner.Expect(admission))
		bob.Type(g.command("join", ticket))
		g.next(owner.Pipe, sdk.EventJoined)
		g.must(owner.Close())
		bob.Stdout.Await("Closed match_ended")
		bob.EndInput()
		t.Log(bob.ExpectSuccess())
	})
}

func TestACSharpOwnersDefaultAddressWorksFromAnotherHost(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, p platform) {
		here, there := e2e.LinkedNamespaces(t)
		alice, bob := p.startTest(t, here, "Echo"), p.startTest(t, there, "Echo")
		alice.Type("host :0\n")
		bob.Type("invite " + alice.Stdout.Field("Address") + "\n")
		alice.Type("expect " + bob.Stdout.Field("Admission") + "\n")
		bob.Type("join " + bob.Stdout.Field("Ticket") + "\n")
		bob.Stdout.Await("Joined alice")
		for _, player := range []*e2e.Process{bob, alice} {
			player.EndInput()
			player.ExpectSuccess()
		}
	})
}

func mispinned(ticket sdk.Ticket) sdk.Ticket {
	ticket.Relay.Run, ticket.Relay.CertificateHashes = "another", []string{strings.Repeat("ab", 32)}
	return ticket
}

// goSide plays the Go members of an owner's pipe, and its game server.
type goSide struct {
	*testing.T
	ctx context.Context
}

func newGoSide(t *testing.T) goSide {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return goSide{t, ctx}
}

func (g goSide) must(err error) {
	g.Helper()
	g.wantErr(err, nil)
}

func (g goSide) wantErr(err, want error) {
	g.Helper()
	if !errors.Is(err, want) {
		g.Fatalf("got %v, want %v", err, want)
	}
}

func (g goSide) command(verb string, argument any) string {
	text, err := json.Marshal(argument)
	g.must(err)
	return verb + " " + string(text) + "\n"
}

func (g goSide) client() *sdk.Client {
	client := sdk.NewClient(sdk.Config{})
	g.Cleanup(func() { _ = client.Close() }) // the test has checked how its pipes end
	return client
}

func (g goSide) join(ticket sdk.Ticket) *sdk.Pipe {
	g.Helper()
	p, err := g.client().Join(g.ctx, ticket)
	g.must(err)
	return p
}

func (g goSide) refused(ticket sdk.Ticket, want error) {
	g.Helper()
	_, err := g.client().Join(g.ctx, ticket)
	g.wantErr(err, want)
}

// next skips events of other kinds, but fails at a gap.
func (g goSide) next(p *sdk.Pipe, kind sdk.EventKind) sdk.Event {
	g.Helper()
	for event := range p.Events(g.ctx) {
		if event.Kind == kind {
			return event
		}
		if event.Kind == sdk.EventGap {
			g.Fatal(event.Err)
		}
	}
	g.Fatalf("no %v event came: %v", kind, p.Err())
	return sdk.Event{}
}

// exchange has a C# member send back every delivery, a stream, and reliable messages whose connection is cut twice.
func (g goSide) exchange(p *sdk.Pipe, echo string, cut func()) {
	g.Helper()
	noise := make([]byte, 1<<20)
	_, _ = rand.Read(noise) // it never fails
	expect := func(data []byte, delivery pipe.Delivery) {
		g.Helper()
		if got := g.next(p, sdk.EventMessage); got.From != echo || got.Delivery != delivery || !bytes.Equal(got.Data, data) {
			g.Fatalf("got %d bytes from %s, want the %d that were %v", len(got.Data), got.From, len(data), delivery)
		}
	}
	for delivery, size := range []int{pipe.Reliable: len(noise), pipe.Unreliable: 100, pipe.Sequenced: 3000} {
		g.must(p.Send(noise[:size], pipe.Delivery(delivery), echo))
		expect(noise[:size], pipe.Delivery(delivery))
	}

	stream, err := p.OpenStream(g.ctx, echo, "echo")
	g.must(err)
	g.must(stream.SetDeadline(time.Now().Add(time.Minute)))
	written := make(chan error, 1)
	go func() {
		_, err := stream.Write(noise)
		written <- errors.Join(err, stream.CloseWrite())
	}()
	back, err := io.ReadAll(stream)
	g.must(errors.Join(err, <-written, stream.Close()))
	if !bytes.Equal(back, noise) {
		g.Fatal("the stream's echo differs")
	}

	for range 2 {
		const count, size = 20, 30_000
		for i := range count {
			g.must(p.Send(noise[i:][:size], pipe.Reliable, echo))
		}
		cut()
		for i := range count {
			expect(noise[i:][:size], pipe.Reliable)
		}
	}
}

func (g goSide) hostOf(address api.Relay) string {
	for _, endpoint := range address.Endpoints {
		if parsed, err := url.Parse(endpoint.URL); err == nil && endpoint.Transport == "websocket" {
			return parsed.Host
		}
	}
	g.Fatalf("%+v has no WebSocket", address)
	return ""
}

// proxy returns an address that leads to an owner's WebSocket, and a way to end the connections made to it so far.
func (g goSide) proxy(address api.Relay) (_ api.Relay, cut func()) {
	target := g.hostOf(address)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	g.must(err)
	open := make(chan net.Conn, 64)
	cut = func() {
		for range len(open) {
			_ = (<-open).Close() // it may have ended already
		}
	}
	var accepting, copying sync.WaitGroup
	accepting.Go(func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", target)
			if err != nil {
				_ = near.Close() // the owner has gone
				continue
			}
			open <- near
			for to, from := range map[net.Conn]net.Conn{near: far, far: near} {
				copying.Go(func() {
					_, _ = io.Copy(to, from) // a failure is passed on as an end
					_ = to.Close()
				})
			}
		}
	})
	g.Cleanup(func() {
		g.must(listener.Close())
		accepting.Wait()
		cut()
		copying.Wait()
	})
	address.Endpoints = []api.Endpoint{{Transport: "websocket", URL: "wss://" + listener.Addr().String() + "/v1/pipes"}}
	return address, cut
}
