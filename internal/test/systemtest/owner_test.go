package systemtest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
)

// host is a player who owns a pipe.
type host struct {
	*member
	owner *sdk.Owner
}

func (p *player) hostPipe() host {
	p.w.Helper()
	owner, err := p.client.Host(p.w.Context(), sdk.HostConfig{Player: p.name, Pipe: "camera", Address: p.ip + ":9000"})
	p.w.must(err)
	return host{&member{owner.Pipe, p}, owner}
}

func (h host) invite(player string) sdk.Ticket {
	h.w.Helper()
	ticket, admission := gameserver.DirectTicket(h.owner.Address(), "match", gameserver.Member{Player: player, Pipe: "camera"})
	h.w.must(h.owner.Expect(admission))
	return ticket
}

func withOwner(t *testing.T, test func(w *world, alice host, via string)) {
	t.Helper()
	for _, via := range transportNames {
		t.Run(via, func(t *testing.T) { emptyWorld(t, func(w *world) { test(w, w.player("alice", via).hostPipe(), via) }) })
	}
}

func TestOwnerAndTwoObserversNeedNoBroker(t *testing.T) {
	t.Parallel()
	withOwner(t, func(w *world, alice host, via string) {
		bob := w.player("bob", via).joinWith(alice.invite("bob"))
		carol := w.player("carol", via).joinWith(alice.invite("carol"))
		for _, delivery := range deliveries {
			w.must(alice.Broadcast([]byte("frame"), delivery))
			for _, observer := range []*member{bob, carol} {
				if got := observer.skipTo(sdk.EventMessage); got.From != "alice" || got.Delivery != delivery {
					w.Fatalf("%s got %+v", observer.name, got)
				}
			}
		}
		bob.says("through the owner")
		carol.hears("bob", "through the owner")
		near, far := w.connect(bob, alice.member)
		w.write(near, randomBytes(100_000))
		w.must(near.Close())
		w.wantAll(far, randomBytes(100_000))

		alice.says("goodbye")
		w.must(alice.Close())
		carol.hears("alice", "goodbye")
		carol.closesFor(pipe.ErrMatchEnded)
		_, late := gameserver.DirectTicket(alice.owner.Address(), "match", gameserver.Member{Player: "dan", Pipe: "camera"})
		if alice.owner.Expect(late) == nil {
			w.Fatal("a closed owner took an admission")
		}
		if open := alice.host.Stats(); open.UDPSockets+open.TCPConnections > 0 {
			w.Fatalf("the owner still has %+v", open)
		}
	})
}

func TestOwnerRefusesReplaysClaimsAndWrongPins(t *testing.T) {
	t.Parallel()
	withOwner(t, func(w *world, alice host, via string) {
		mallory, ticket := w.player("mallory", via), alice.invite("mallory")
		forged, mispinned := ticket, ticket
		forged.Token, mispinned.Relay.CertificateHashes = strings.Repeat("A", 26), []string{strings.Repeat("ab", 32)}
		mallory.refused(forged, pipe.ErrTokenInvalid)
		mallory.refused(mispinned, pipe.ErrPinMismatch)

		ticket.Player = "bob"
		mallory.joinWith(ticket).says("I am bob")
		alice.expect(sdk.EventJoined, "mallory")
		alice.hears("mallory", "I am bob")
		w.must(alice.owner.Expect(api.Admission{Token: ticket.Token, Member: api.Member{Player: "bob", Pipe: "camera"}}))
		w.player("thief", via).refused(ticket, pipe.ErrTokenSpent)

		unused := alice.invite("bob")
		time.Sleep(api.DefaultTTL + time.Second)
		w.player("bob", via).refused(unused, pipe.ErrTokenExpired)
		w.must(alice.owner.Expect(api.Admission{Token: ticket.Token, Member: api.Member{Player: "bob", Pipe: "camera"}}))
		w.player("thief", via).refused(ticket, pipe.ErrTokenExpired)
		for _, bad := range []api.Admission{
			{Token: ticket.Token + "2", Member: api.Member{Player: "bob", Pipe: "camera", Hidden: true}},
			{Token: "short", Member: api.Member{Player: "bob", Pipe: "camera"}},
			{Token: forged.Token, Member: api.Member{Player: "alice", Pipe: "camera"}},
			{Token: forged.Token, Member: api.Member{Player: "bob", Pipe: "another"}},
		} {
			if alice.owner.Expect(bad) == nil {
				w.Fatalf("%+v was taken", bad)
			}
		}
	})
}

func TestObserverWithAHandMadeTicketArrivesEarly(t *testing.T) {
	t.Parallel()
	withOwner(t, func(w *world, alice host, via string) {
		const token = "2b7e151628aed2a6abf7158809cf4f3c"
		address, err := json.Marshal(alice.owner.Address())
		w.must(err)
		var ticket sdk.Ticket
		var admission api.Admission
		names := fmt.Sprintf(`"token": %q, "player": "bob", "pipe": "camera"`, token)
		w.must(json.Unmarshal(fmt.Appendf(nil, `{%s, "relay": %s}`, names, address), &ticket))
		w.must(json.Unmarshal(fmt.Appendf(nil, `{%s, "send": false}`, names), &admission))
		w.spawn(func(context.Context) {
			time.Sleep(2 * time.Second)
			w.must(alice.owner.Expect(admission))
		})
		w.wantErr(w.player("bob", via).joinWith(ticket).Broadcast(nil, pipe.Reliable), pipe.ErrNotPermitted)
	})
}

func TestObserverComesBackUnlessItIsKicked(t *testing.T) {
	t.Parallel()
	withOwner(t, func(w *world, alice host, via string) {
		bob, unused := w.player("bob", via).joinWith(alice.invite("bob")), alice.invite("bob")
		carol := w.player("carol", via).joinWith(alice.invite("carol"))
		bob.unplug()
		carol.unplug()
		w.must(alice.owner.Kick("bob"))
		w.player("bob", via).refused(unused, pipe.ErrKicked)
		time.Sleep(time.Minute)
		bob.plugIn()
		carol.plugIn()
		bob.closesFor(pipe.ErrKicked)
		carol.skipTo(sdk.EventRejoined)
		bob.joinWith(alice.invite("bob")).says("a kick is no ban")
		carol.skipTo(sdk.EventMessage)
	})
}

func TestObserverFollowsARestartedOwnerThroughTheGame(t *testing.T) {
	t.Parallel()
	emptyWorld(t, func(w *world) {
		first, restarted := w.player("alice", "").hostPipe(), make(chan host, 1)
		unaided := w.player("carol", "websocket").joinWith(first.invite("carol"))
		bob := w.player("bob", "websocket", func(config *sdk.Config) {
			config.NewTicket = func(context.Context, sdk.Ticket) (sdk.Ticket, error) { return (<-restarted).invite("bob"), nil }
		}).joinWith(first.invite("bob"))

		first.host.Crash()
		defer first.client.Close()
		first.client = sdk.NewClient(sdk.Config{Network: first.host})
		restarted <- first.hostPipe()
		bob.skipTo(sdk.EventRejoined)
		unaided.closesFor(pipe.ErrPinMismatch)
	})
}

func TestObserverFollowsAnOwnerToAnotherAddress(t *testing.T) {
	t.Parallel()
	emptyWorld(t, func(w *world) {
		first, second := w.player("alice", "").hostPipe(), w.player("alice", "").hostPipe()
		failures := 2
		bob := w.player("bob", "websocket", func(config *sdk.Config) {
			config.NewTicket = func(_ context.Context, old sdk.Ticket) (sdk.Ticket, error) {
				if old.Token != "" {
					w.Error("the game was shown the renewal secret")
				}
				if failures--; failures >= 0 {
					return sdk.Ticket{}, errors.New("the game server is down")
				}
				return second.invite("bob"), nil
			}
		}).joinWith(first.invite("bob"))

		first.host.Crash()
		bob.skipTo(sdk.EventRejoined)
		bob.says("found you")
		second.expect(sdk.EventJoined, "bob")
		second.hears("bob", "found you")
	})
}
