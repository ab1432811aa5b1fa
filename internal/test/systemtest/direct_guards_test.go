package systemtest

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/peerconn"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/net/probe"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/sdk"
)

// rogue is a member with a client of its own, which goes direct and then keeps no rule.
type rogue struct {
	*rawClient
	*player
	number uint64
	pair   frame.Pair
}

var directHello = frame.Hello{MinVersion: 1, MaxVersion: 1, Capabilities: frame.Capabilities}

// joinAsRogue joins after the other member, and so is the follower.
func (p *player) joinAsRogue(ticket sdk.Ticket) *rogue {
	r := &rogue{rawClient: p.dialRaw(ticket.Relay, "websocket"), player: p}
	r.send(directHello, frame.Join{Channel: 1, Window: 64 << 10, Token: ticket.Token})
	joined, err := frame.ParseJoined(r.skipTo(frame.TypeJoined))
	p.w.must(err)
	r.number = joined.Member
	return r
}

func (r *rogue) awaitOffer() frame.Note {
	for {
		switch f := r.read(); f.Type {
		case frame.TypePing:
			ping, _ := frame.ParsePing(f.Body)
			r.send(frame.Pong{ID: ping.ID})
		case frame.TypePair:
			r.pair, _ = frame.ParsePair(f.Body)
		case frame.TypeSignal:
			signal, _ := frame.ParseSignal(f.Body)
			if note, _ := frame.ParseNote(signal.Payload); note.Kind == frame.NoteOffer {
				return note
			}
		}
	}
}

func (r *rogue) answer(offer, answer frame.Note) {
	answer.Kind, answer.Attempt = frame.NoteAnswer, offer.Attempt
	r.send(frame.Signal{Channel: 1, Member: r.pair.Member, Payload: answer.Bytes()})
}

// connect returns a direct connection, or the error of one that shows another certificate than it announced.
func (r *rogue) connect(honest bool) (*rawClient, error) {
	w, offer := r.player.w, r.awaitOffer()
	socket, err := peerconn.Open(w.Context(), r.host, netip.MustParseAddrPort(relayIP+":7772"))
	w.must(err)
	w.Cleanup(socket.Close)
	note := socket.Note
	if !honest {
		note.Certificate[0]++
	}
	r.answer(offer, note)
	conn, err := socket.Connect(w.Context(), offer, false)
	if err != nil {
		return nil, err
	}
	direct := &rawClient{w: w, conn: conn}
	direct.send(hello)
	return direct, nil
}

func (r *rogue) says(text string) *frame.Data {
	return &frame.Data{
		Channel: r.pair.PeerChannel, Delivery: pipe.Unreliable, Seq: 1, Route: frame.Route{}.Add(r.number), Payload: []byte(text),
	}
}

// pairWithRogue has mallory be heard in "voice" on a direct path. A second pipe keeps that open whatever becomes of the first.
func (w *world) pairWithRogue() (alice *member, mallory *rogue, direct *rawClient) {
	w.Helper()
	alice, machine := w.player("alice", "").joinDirect("voice"), w.player("mallory", "")
	alice.joinDirect("team")
	mallory = machine.joinAsRogue(machine.directTicket("voice"))
	direct, err := mallory.connect(true)
	w.must(err)
	mallory.send(frame.Join{Channel: 2, Window: 64 << 10, Token: machine.directTicket("team").Token})
	direct.send(mallory.says("allowed"))
	alice.skipTo(sdk.EventMessage)
	return alice, mallory, direct
}

func TestEachSideEnforcesTheOthersRules(t *testing.T) {
	t.Parallel()
	orders := map[string]func(w *world) error{
		"mute": func(w *world) error { return w.game.Mute(w.Context(), "match", "mallory", "voice") },
		"kick": func(w *world) error { return w.game.Kick(w.Context(), "match", "mallory", "voice") },
		"receive": func(w *world) error {
			return w.game.SetPermissions(w.Context(), "match", "alice", "voice", api.PermissionChange{Receive: new(false)})
		},
	}
	for name, order := range orders {
		t.Run(name, func(t *testing.T) {
			farRelay(t, func(w *world) {
				alice, mallory, direct := w.pairWithRogue()

				w.must(order(w))
				alice.next()
				direct.send(mallory.says("forbidden"),
					frame.StreamOpen{Channel: mallory.pair.PeerChannel, Stream: 2, Member: mallory.number, Label: "map"})
				direct.skipTo(frame.TypeStreamClose)
				alice.hearsNothing()
			})
		})
	}
}

func TestDirectPeerCannotSpeakForOthersOrElsewhere(t *testing.T) {
	t.Parallel()
	farRelay(t, func(w *world) {
		alice, machine := w.player("alice", "").joinDirect("voice"), w.player("mallory", "")
		private := alice.joinDirect("private")
		bob := w.player("bob", "").join("voice")
		bob.join("private")
		mallory := machine.joinAsRogue(machine.directTicket("voice"))
		direct, err := mallory.connect(true)
		w.must(err)

		asBob, elsewhere, oversized := mallory.says("I am bob"), mallory.says("let me in"), mallory.says(string(make([]byte, 1001)))
		asBob.Route, elsewhere.Route, elsewhere.Channel = frame.Route{}.Add(2), frame.Route{}.Add(2), 2
		reliable := mallory.says("out of order")
		reliable.Delivery = pipe.Reliable
		mallory.send(frame.Signal{Channel: 1, Member: mallory.pair.Member, Payload: []byte{2, 0xff}})
		direct.send(asBob, elsewhere, oversized, mallory.says("it is me"), reliable)
		direct.wantClose(pipe.ErrProtocol)
		alice.expect(sdk.EventJoined, "bob")
		alice.expect(sdk.EventJoined, "mallory")
		alice.hears("mallory", "it is me")
		alice.hearsNothing()
		private.expect(sdk.EventJoined, "bob")
		private.hearsNothing()
	})
}

func TestWrongCertificateGetsNoDirectPath(t *testing.T) {
	t.Parallel()
	farRelay(t, func(w *world) {
		alice, machine := w.player("alice", "").joinDirect("voice"), w.player("mallory", "")
		if _, err := machine.joinAsRogue(machine.directTicket("voice")).connect(false); err == nil {
			w.Fatal("the handshake succeeded")
		}
		w.wantErr(alice.StatsTo("mallory").PathErr, pipe.ErrPinMismatch)
	})
}

func TestCandidatesCannotAimTrafficAtAThirdParty(t *testing.T) {
	t.Parallel()
	farRelay(t, func(w *world) {
		const victimIP = "198.51.100.7"
		alice, machine := w.player("alice", "").joinDirect("voice"), w.player("mallory", "")
		var sent, largest, misdirected atomic.Int32
		w.net.Filter(func(_, to netip.AddrPort, payload []byte) bool {
			if ip := to.Addr().String(); ip == victimIP && to.Port() >= 1024 {
				sent.Add(1)
				largest.Store(max(largest.Load(), int32(len(payload))))
			} else if ip != relayIP && ip != alice.ip {
				misdirected.Add(1)
			}
			return true
		})
		victim, err := w.net.Host(victimIP).ListenPacket(":4000")
		w.must(err)
		defer victim.Close()
		mallory := machine.joinAsRogue(machine.directTicket("voice"))
		defer alice.speak(20*time.Millisecond, 1000)()

		offer, answer := mallory.awaitOffer(), frame.Note{}
		for _, address := range []string{
			victimIP + ":4000", victimIP + ":4001", victimIP + ":53", "127.0.0.1:4000", "169.254.0.1:4000", "224.0.0.1:4000",
			"255.255.255.255:4000", "0.0.0.0:4000",
		} {
			answer.Candidates = append(answer.Candidates, netip.MustParseAddrPort(address))
		}
		mallory.answer(offer, answer)
		// These stand for packets that mallory forges in the victim's name, with all that mallory knows.
		for range 100 {
			time.Sleep(20 * time.Millisecond)
			knock := probe.Knock{Key: offer.Key}
			for _, forged := range [][]byte{knock.Bytes(), knock.Reply()} {
				_, err := victim.WriteTo(forged, net.UDPAddrFromAddrPort(offer.Candidates[0]))
				w.must(err)
			}
		}
		time.Sleep(time.Second)
		if sent.Load() != 30 || largest.Load() > 28 || misdirected.Load() > 0 {
			w.Fatalf("the victim got %d packets of up to %d bytes, and %d went to forbidden addresses",
				sent.Load(), largest.Load(), misdirected.Load())
		}
	})
}

// pester sends junk, knocks and the first packets of QUIC handshakes, and drops whatever comes back.
func (p *player) pester(target netip.AddrPort) {
	socket, err := p.host.ListenPacket(":0")
	p.w.must(err)
	defer socket.Close()
	for n := range 100 {
		for _, packet := range [][]byte{randomBytes(12 * n), probe.Knock{}.Bytes(), probe.Tag{}.AddressRequest()} {
			_, err := socket.WriteTo(packet, net.UDPAddrFromAddrPort(target))
			p.w.must(err)
		}
	}
	var dialling sync.WaitGroup
	defer dialling.Wait()
	for range 30 {
		dialling.Go(func() {
			ctx, cancel := context.WithTimeout(context.Background(), 15*time.Millisecond) // under a round trip
			defer cancel()
			_, _ = transport.QUIC{Network: p.host}.Dial(ctx, "quic://"+target.String(), nil)
		})
	}
}

func TestStrangersGetNothingFromADirectPath(t *testing.T) {
	t.Parallel()
	farRelay(t, func(w *world) {
		stranger, first, second := w.player("stranger", ""), w.player("alice", ""), w.player("bob", "")
		sockets := make(chan netip.AddrPort, 2)
		w.net.Filter(func(from, _ netip.AddrPort, payload []byte) bool {
			if bytes.HasPrefix(payload, []byte("\x0aCVP")) && from.Addr().String() != stranger.ip && len(sockets) < 2 {
				sockets <- from
			}
			return true
		})
		alice, bob := first.joinDirect("voice"), second.joinDirect("voice")
		leader, follower := <-sockets, <-sockets
		for range 2 { // while they knock, and once they are connected
			stranger.pester(leader)
			stranger.pester(follower)
			time.Sleep(time.Second)
		}
		if w.passes(alice, bob, sdk.PathDirect); stranger.host.Stats().PacketsReceived > 0 {
			w.Fatalf("the stranger got %d packets", stranger.host.Stats().PacketsReceived)
		}
	})
}

// It is not parallel, as it counts goroutines.
func TestStrangersLeaveNothingAtAnOwner(t *testing.T) {
	emptyWorld(t, func(w *world) {
		alice, stranger := w.player("alice", "").hostPipe(), w.player("stranger", "")
		time.Sleep(time.Second)
		before := w.goroutines()
		stranger.pester(netip.MustParseAddrPort(alice.ip + ":9000"))
		for _, via := range transportNames[:2] {
			silent := stranger.dialRaw(alice.owner.Address(), via)
			silent.send(hello)
			silent.wantClose(pipe.ErrJoinTimeout)
			w.must(silent.conn.Close())
		}
		time.Sleep(15 * time.Second)
		if after := w.goroutines(); after > before || alice.host.Stats().TCPConnections > 0 {
			w.Fatalf("%d goroutines became %d, and the owner has %+v", before, after, alice.host.Stats())
		}
		alice.hearsNothing()
	})
}

func TestNoAddressPassesWithoutDirectOnBothTickets(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ alice, mallory, relayOnly, leaks bool }{
		"neither": {}, "only hers": {alice: true}, "only his": {mallory: true},
		"both, and she declines": {alice: true, mallory: true, relayOnly: true},
		"both":                   {alice: true, mallory: true, leaks: true}, // shows that the search would find it
	} {
		t.Run(name, func(t *testing.T) {
			farRelay(t, func(w *world) {
				first := w.player("alice", sealedQUIC, func(config *sdk.Config) { config.RelayOnly = c.relayOnly })
				machine := w.player("mallory", "")
				alice := first.joinWith(w.ticketFor(api.Member{Player: "alice", Pipe: "voice", Direct: c.alice}))
				ticket := w.ticketFor(api.Member{Player: "mallory", Pipe: "voice", Direct: c.mallory})
				var received bytes.Buffer
				fmt.Fprint(&received, ticket)
				mallory := machine.dialRaw(ticket.Relay, "websocket")
				mallory.send(directHello, frame.Join{Channel: 1, Window: 64 << 10, Token: ticket.Token})
				bait := frame.Note{Kind: frame.NoteOffer, Candidates: []netip.AddrPort{netip.MustParseAddrPort(machine.ip + ":4000")}}
				for _, note := range []frame.Note{{Kind: frame.NoteReady}, bait} {
					mallory.send(frame.Signal{Channel: 1, Member: 1, Payload: note.Bytes()})
				}
				defer alice.speak(100*time.Millisecond, 16)()
				for end := time.Now().Add(4 * time.Second); time.Now().Before(end); {
					received.Write(mallory.read().Body)
				}

				found := bytes.Contains(received.Bytes(), netip.MustParseAddr(alice.ip).AsSlice()) ||
					bytes.Contains(received.Bytes(), []byte(alice.ip))
				if found != c.leaks || !c.leaks && alice.host.Stats().UDPSockets != socketsToRelay {
					w.Fatalf("her address was found: %t; she has %d sockets", found, alice.host.Stats().UDPSockets)
				}
			})
		})
	}
}

func TestSignalsHaveARate(t *testing.T) {
	t.Parallel()
	farRelay(t, func(w *world) {
		alice, machine := w.player("alice", "").joinDirect("voice"), w.player("mallory", "")
		mallory := machine.joinAsRogue(machine.directTicket("voice"))
		before := alice.host.Stats().BytesReceived
		for n := range 2000 {
			mallory.send(frame.Signal{Channel: 1, Member: 1, Payload: make([]byte, frame.MaxSignalSize)},
				frame.Block{Channel: 1, Blocked: n%2 == 1, Player: "alice"})
		}
		if time.Sleep(time.Second); alice.host.Stats().BytesReceived-before > 40_000 || alice.Err() != nil {
			w.Fatalf("alice got %d bytes (%v)", alice.host.Stats().BytesReceived-before, alice.Err())
		}
	})
}
