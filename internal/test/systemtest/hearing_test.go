package systemtest

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/culvert/culvert/broker"
	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
)

type hears = map[string][]string

// listedTicket allows direct paths, which the list must then rule out.
func (w *world) listedTicket(player string) sdk.Ticket {
	return w.ticketFor(gameserver.Member{Player: player, Pipe: "voice", Hearing: pipe.HearListed, Direct: true})
}

func (w *world) setHearing(lists hears) error {
	return w.game.SetHearing(w.Context(), "match", "voice", lists)
}

// huddle is alice, who is listed, and two speakers who never stop.
type huddle struct {
	w     *world
	heard *recording // by alice
	bob   *journal
}

func (w *world) startHuddle() huddle {
	h := huddle{w: w, heard: w.player("alice", "").joinWith(w.listedTicket("alice")).record()}
	for _, name := range []string{"carol", "bob"} {
		speaker := w.player(name, "").joinDirect("voice")
		h.bob = speaker.keepJournal()
		w.every(voiceInterval, func(n int) { _ = speaker.Broadcast(numbered(n, 100), pipe.Unreliable) }) // it fails between relays
	}
	return h
}

// hearsOnly checks that, since the last check and for a time from now, alice hears one speaker and no other.
func (h huddle) hearsOnly(speaker string, d time.Duration) {
	h.w.Helper()
	time.Sleep(d)
	got := h.heard.take().ages
	if len(got[speaker]) == 0 || len(got) != 1 {
		h.w.Fatalf("alice heard bob %d times, carol %d and mallory %d, want only %s",
			len(got["bob"]), len(got["carol"]), len(got["mallory"]), speaker)
	}
}

// forget drops what alice has heard, and what is on its way to her.
func (h huddle) forget() {
	time.Sleep(3 * nearby.Delay)
	h.heard.take()
}

// cheat is a client that asks for everything, and addresses every member number whether or not it was told of it.
type cheat struct {
	renewal string
	// messages counts data and streams, and hints all else that tells of another member.
	messages, hints atomic.Int64
}

func (p *player) startCheat(ticket sdk.Ticket) *cheat {
	raw, c := p.dialRaw(ticket.Relay, "websocket"), new(cheat)
	raw.send(directHello, frame.Join{Channel: 1, Window: 1 << 20, Token: ticket.Token})
	for c.renewal == "" {
		f := raw.read()
		if c.count(f); f.Type == frame.TypeJoined {
			joined, _ := frame.ParseJoined(f.Body)
			c.renewal = joined.Renewal
		}
	}
	var writing sync.Mutex
	write := func(f frame.Appender) {
		writing.Lock()
		defer writing.Unlock()
		_, _ = raw.conn.Write(f.Append(nil)) // its relay may be killed
	}
	p.w.spawn(func(ctx context.Context) {
		context.AfterFunc(ctx, func() { _ = raw.conn.Close() })
		for chunk := make([]byte, 4096); ; {
			for f, rest, err := frame.Next(raw.buf); err == nil; f, rest, err = frame.Next(rest) {
				if raw.buf = rest; f.Type == frame.TypePing {
					ping, _ := frame.ParsePing(f.Body)
					write(frame.Pong{ID: ping.ID})
				}
				if c.count(f); f.Type == frame.TypeClose || f.Type == frame.TypeEnded {
					p.w.Errorf("the cheat was thrown out, which proves nothing: %q", f.Body)
				}
			}
			n, err := raw.conn.Read(chunk)
			if raw.buf = append(raw.buf, chunk[:n]...); err != nil {
				return
			}
		}
	})
	var seq, stream uint64
	p.w.every(250*time.Millisecond, func(n int) {
		write(frame.Hearing{Channel: 1, Lists: []frame.List{
			{Listener: "mallory", Speakers: []string{"bob"}}, {Listener: "alice", Speakers: []string{"mallory"}},
		}})
		write(&frame.Data{Channel: 1, Delivery: pipe.Reliable, Seq: uint64(n+1) * frame.NumberStep, Payload: numbered(n, 20)})
		for number := uint64(1); number <= 6; number++ {
			seq, stream = seq+1, stream+2
			write(&frame.Data{Channel: 1, Delivery: pipe.Unreliable, Seq: seq, Route: frame.Route{}.Add(number), Payload: numbered(n, 20)})
			write(frame.StreamOpen{Channel: 1, Stream: stream - 1, Member: number, Label: "map"})
			write(frame.Signal{Channel: 1, Member: number, Payload: frame.Note{Kind: frame.NoteOffer}.Bytes()})
		}
	})
	return c
}

func (c *cheat) count(f frame.Frame) {
	switch f.Type {
	case frame.TypeData, frame.TypeStreamOpen:
		c.messages.Add(1)
	case frame.TypeMemberJoined, frame.TypeMemberLeft, frame.TypePair, frame.TypeSignal:
		c.hints.Add(1)
	}
}

func TestACheatNeitherHearsNorReachesAnyoneThroughAFailover(t *testing.T) {
	t.Parallel()
	writers := map[string]func(*world) func(hears) error{
		"http": func(w *world) func(hears) error { return w.setHearing },
		"director": func(w *world) func(hears) error {
			member := gameserver.Member{Player: "server", Pipe: "voice", Director: true, Hidden: true, Receive: new(false)}
			return w.player("server", "").joinWith(w.ticketFor(member)).SetHearing
		},
	}
	for name, writer := range writers {
		t.Run(name, func(t *testing.T) {
			farRelay(t, func(w *world) {
				h, write, machine := w.startHuddle(), writer(w), w.player("mallory", "")
				w.must(write(hears{"alice": {"bob", "absent"}}))
				ticket := w.listedTicket("mallory")
				first := machine.startCheat(ticket)
				onlyBob := func() {
					w.Helper()
					time.Sleep(2 * time.Second)
					got := h.heard.take()
					for _, event := range got.others {
						if event.From == "mallory" || event.From == "carol" {
							w.Fatalf("alice got %v from %s", event.Kind, event.From)
						}
					}
					if len(got.ages) != 1 || len(got.ages["bob"]) == 0 || got.reliableBytes > 0 {
						w.Fatalf("alice heard %d speakers, bob %d times, and %d reliable bytes", len(got.ages), len(got.ages["bob"]), got.reliableBytes)
					}
				}
				onlyBob()

				killFirst := w.killRelay
				w.startRelay(w.relayAt(spareIP, "eu"))
				killFirst()
				h.forget()
				mallory := &claimant{w, w.caller(brokerURL(brokerIP), w.brokerPin), first.renewal, ticket.Relay}
				mallory.reportLoss()
				ticket, err := mallory.broker.Renew(w.Context(), first.renewal, "")
				w.must(err)
				second := machine.startCheat(ticket)
				onlyBob()
				for _, c := range []*cheat{first, second} {
					if c.messages.Load() > 0 || c.hints.Load() > 0 {
						w.Fatalf("mallory got %d messages, and %d frames about others", c.messages.Load(), c.hints.Load())
					}
				}

				// It was only the table that stopped her.
				if numbers, _ := h.bob.numbers(pipe.Reliable); len(numbers) < 12 {
					w.Fatalf("bob, who has no list, got %d of mallory's broadcasts", len(numbers))
				}
				w.must(write(hears{"mallory": {"bob"}}))
				if time.Sleep(time.Second); second.messages.Load() == 0 || second.hints.Load() == 0 {
					w.Fatal("mallory does not hear a speaker on her list")
				}
			})
		})
	}
}

func TestADirectPathDoesNotGetRoundAList(t *testing.T) {
	t.Parallel()
	farRelay(t, func(w *world) {
		alice, mallory, direct := w.pairWithRogue()

		w.must(w.game.SetPermissions(w.Context(), "match", "alice", "voice", api.PermissionChange{Hearing: pipe.HearListed}))
		time.Sleep(3 * nearby.Delay) // for the relay's word to reach alice
		forbidden := mallory.says("forbidden")
		forbidden.Seq = 2
		direct.send(forbidden, frame.StreamOpen{Channel: mallory.pair.PeerChannel, Stream: 2, Member: mallory.number, Label: "map"})
		direct.skipTo(frame.TypeStreamClose)
		alice.hearsNothing()
	})
}

func TestAHiddenSpectatorHearsADirectPairAndChangesNothing(t *testing.T) {
	t.Parallel()
	farRelay(t, func(w *world) {
		alice, bob := w.directPair()
		role := gameserver.Member{Player: "caster", Pipe: "voice", Hidden: true, Hearing: pipe.HearEverything, Metadata: "<b>Cast</b>"}
		caster := w.player("caster", "").joinWith(w.ticketFor(role))
		for _, pair := range [][2]*member{{alice, bob}, {bob, alice}} {
			from, to := pair[0], pair[1]
			w.must(from.Send([]byte("whisper"), pipe.Unreliable, to.name))
			if got := to.expect(sdk.EventMessage, from.name); got.Path != sdk.PathDirect {
				w.Fatalf("the whisper took the %v path", got.Path)
			}
			if got := caster.skipTo(sdk.EventMessage); got.From != from.name || string(got.Data) != "whisper" {
				w.Fatalf("the caster heard %q from %s", got.Data, got.From)
			}
		}
		want := pipe.Role{Hearing: role.Hearing, Hidden: true, Metadata: role.Metadata}
		if got := w.describe().Members[2]; got.Role != want || got.Send {
			w.Fatalf("the game server sees %+v", got)
		}
		w.must(caster.Close())
		alice.hearsNothing()
		bob.hearsNothing()
	})
}

func TestADirectorNeedsNoBroker(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		h := w.startHuddle()
		director := w.player("server", "").joinWith(w.ticketFor(gameserver.Member{Player: "server", Pipe: "voice", Director: true}))
		w.killBroker()
		for _, speaker := range []string{"bob", "carol"} {
			w.must(director.SetHearing(hears{"alice": {speaker}}))
			h.forget()
			h.hearsOnly(speaker, time.Second)
		}
	})
}

func TestAFailoverDoesNotBringBackAListThatADirectorReplaced(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		h := w.startHuddle()
		director := w.player("server", "").joinWith(w.ticketFor(gameserver.Member{Player: "server", Pipe: "voice", Director: true}))
		w.must(w.setHearing(hears{"alice": {"carol"}}))
		w.must(director.SetHearing(hears{"alice": {"bob"}}))
		h.forget()
		h.hearsOnly("bob", time.Second)
		w.must(director.Close())

		killFirst := w.killRelay
		w.startRelay(w.relayAt(spareIP, "eu"))
		killFirst()
		h.forget()
		if time.Sleep(3 * time.Second); len(h.heard.take().ages) > 0 {
			w.Fatal("alice heard somebody with no director")
		}
		w.must(w.setHearing(hears{"alice": {"carol"}}))
		h.hearsOnly("carol", time.Second)
	})
}

func TestListsOutliveTheStoreAndThenTheRelay(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		h := w.startHuddle()
		w.must(w.setHearing(hears{"alice": {"carol"}}))
		w.must(w.setHearing(hears{"alice": {"bob"}}))
		h.forget()
		w.killBroker()
		w.startBroker()
		w.must(w.setHearing(hears{"dave": {"bob"}})) // the store then has a list that the relay lacks, and lacks one that it has
		h.hearsOnly("bob", 3*time.Second)

		killFirst := w.killRelay
		w.startRelay(w.relayAt(spareIP, "eu"))
		killFirst()
		h.forget()
		h.hearsOnly("bob", 3*time.Second)
	})
}

func TestListsForASilentRelayAreUnconfirmedAndHoldLater(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		h := w.startHuddle()
		w.must(w.setHearing(hears{"alice": {"bob"}}))
		host := w.net.Host(relayIP)
		host.SetLink(simnet.Link{Down: true}, simnet.Link{Down: true})
		time.Sleep(4 * time.Second) // so that it is given no order
		w.wantErr(w.setHearing(hears{"alice": {"carol"}}), api.ErrUnconfirmed)
		host.SetLink(simnet.Link{}, simnet.Link{})
		time.Sleep(5 * time.Second)
		h.forget()
		h.hearsOnly("carol", time.Second)
	})
}

func TestListsAndHearingOutliveARestartOfBrokerAndRelay(t *testing.T) {
	t.Parallel()
	emptyWorld(t, func(w *world) {
		dir := w.TempDir()
		start := func() {
			config := w.brokerConfig(brokerIP)
			config.DataDir, config.SoleRelay = dir, true
			b, err := broker.New(config)
			w.must(err)
			w.killBroker, w.brokerPin = w.startProcess(brokerIP, b.Run), b.Pin()
			w.game = w.gameServer(brokerIP, apiKey)
			w.startRelay(w.relayConfig())
		}
		start()
		h := w.startHuddle()
		w.must(w.game.SetPermissions(w.Context(), "match", "bob", "voice", api.PermissionChange{Hearing: pipe.HearEverything}))
		w.must(w.setHearing(hears{"alice": {"bob"}}))
		w.killRelay()
		w.killBroker()
		h.forget()
		start()
		h.hearsOnly("bob", 5*time.Second)
		if bob := w.describe().Members[1]; bob.Hearing != pipe.HearEverything {
			w.Fatalf("after the restart, %s hears %s", bob.Player, bob.Hearing)
		}
	})
}

func TestAnOrderHoldsOnARelayThatTheMatchIsLeaving(t *testing.T) {
	t.Parallel()
	for name, order := range map[string]func(*world) error{
		"list": func(w *world) error { return w.setHearing(hears{"alice": {"carol"}}) },
		"mute": func(w *world) error { return w.game.Mute(w.Context(), "match", "bob", "voice") },
	} {
		t.Run(name, func(t *testing.T) {
			emptyWorld(t, func(w *world) {
				w.startBroker()
				config := w.relayConfig()
				config.DrainTimeout = time.Second
				w.startRelay(config)
				h, machine := w.startHuddle(), w.player("mallory", "")
				ticket := w.listedTicket("mallory")
				// She never says that she is ready, so the others stay for as long as a move can take.
				mallory := machine.joinAsRogue(ticket)
				w.must(w.setHearing(hears{"alice": {"bob", "carol"}}))
				w.startRelay(w.relayAt(spareIP, "eu"))
				w.must(w.admin("POST", "/v1/relays/"+ticket.Relay.ID+"/drain", nil))
				mallory.skipTo(frame.TypeMoving)
				time.Sleep(300 * time.Millisecond)
				w.wantRelay("match", spareIP)
				w.must(order(w))
				h.forget()
				h.hearsOnly("carol", 500*time.Millisecond)
			})
		})
	}
}
