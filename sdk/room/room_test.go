package room_test

import (
	"context"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/relay/blitz"
	"github.com/culvert/culvert/sdk/room"
)

func TestHostSeesClientsComeAndGo(t *testing.T) {
	inWorld(t, func(w *world) {
		host, first := w.pair()
		second := w.join(strings.ToLower(host.Code()))
		w.expect(host, room.Event{Kind: room.EventConnected, From: 2})
		if !host.IsHost() || len(host.HostToken()) != blitz.TokenLength || !slices.Equal(host.Clients(), []int32{1, 2}) {
			w.Errorf("host: IsHost %v, token %q, clients %v", host.IsHost(), host.HostToken(), host.Clients())
		}
		if second.IsHost() || second.HostToken() != "" || second.Code() != host.Code() {
			w.Errorf("client: IsHost %v, token %q, code %q", second.IsHost(), second.HostToken(), second.Code())
		}
		w.must(first.Close())
		w.expectClosed(first, pipe.ErrLeft)
		w.expect(host, room.Event{Kind: room.EventDisconnected, From: 1})
		w.must(host.Close())
		w.expectClosed(second, pipe.ErrKicked)
	})
}

func TestRefusalsAreNamedAndLeaveNoSocket(t *testing.T) {
	inWorld(t, func(w *world) {
		host, _ := w.pair()
		w.join(host.Code())
		join := func(config room.Config, code string) error {
			_, err := room.Join(w.Context(), config, code)
			return err
		}
		wrongKey, wrongPort := w.config, w.config
		wrongKey.Key, wrongPort.Address = "wrong", "10.0.0.1:1"
		w.wantError(join(w.config, host.Code()), blitz.ErrRoomFull)
		w.wantError(join(w.config, "nonsense"), blitz.ErrRoomNotFound)
		w.wantError(join(w.config, strings.Repeat("A", 1<<16)), blitz.ErrTooLong)
		w.wantError(join(wrongKey, host.Code()), room.ErrRejected)
		w.wantError(join(wrongPort, host.Code()), pipe.ErrUnreachable)
		for _, capacity := range []int{0, 1<<16 + 1} {
			_, err := room.Host(w.Context(), w.config, capacity)
			w.wantError(err, blitz.ErrInvalidMaximumClients)
		}
		if open := w.players.Stats().UDPSockets; open != 3 {
			w.Errorf("%d sockets are open for 3 players", open)
		}
	})
}

func TestContextBoundsOnlyTheCall(t *testing.T) {
	inWorld(t, func(w *world) {
		// The handshake takes 20 ms and the request 20 more.
		for _, patience := range []time.Duration{10 * time.Millisecond, 30 * time.Millisecond} {
			ctx, cancel := context.WithTimeout(w.Context(), patience)
			_, err := room.Host(ctx, w.config, 1)
			cancel()
			w.wantError(err, context.DeadlineExceeded)
		}
		ctx, cancel := context.WithCancel(w.Context())
		host := w.keep(room.Host(ctx, w.config, 1))
		cancel()
		time.Sleep(time.Minute)
		w.must(host.Err())
	})
}

func TestKickFollowsWhatWasSent(t *testing.T) {
	inWorld(t, func(w *world) {
		host, client := w.pair()
		w.must(host.Send(1, []byte("why"), pipe.Reliable))
		w.must(host.Kick(1))
		if clients := host.Clients(); len(clients) > 0 {
			w.Errorf("clients %v remain until the relay confirms", clients)
		}
		w.expect(client, room.Event{Kind: room.EventMessage, Data: []byte("why")})
		w.expectClosed(client, pipe.ErrKicked)
		w.wantError(client.SendToHost(nil, pipe.Reliable), pipe.ErrKicked)
		w.join(host.Code())
		w.expect(host, room.Event{Kind: room.EventDisconnected, From: 1}, room.Event{Kind: room.EventConnected, From: 2})
	})
}

func TestReasonIsReadFromTheDisconnectAlone(t *testing.T) {
	inWorld(t, func(w *world) {
		host, client := w.pair()
		// An inbox this full pauses the reliable stream, so the ordinary final message is stuck behind more data.
		w.must(host.Send(1, make([]byte, 1<<20), pipe.Reliable))
		w.must(host.Send(1, make([]byte, 200<<10), pipe.Reliable))
		w.must(host.Kick(1))
		<-client.Done()
		w.wantError(client.Err(), pipe.ErrKicked)
	})
}

func TestDeletionClosesEveryone(t *testing.T) {
	inWorld(t, func(w *world) {
		host, client := w.pair()
		w.delete("/rooms/"+host.Code(), host.HostToken())
		w.expectClosed(host, blitz.ErrRoomClosed)
		w.expectClosed(client, blitz.ErrRoomClosed)
	})
}

func TestSilenceTimesOut(t *testing.T) {
	inWorld(t, func(w *world) {
		host, _ := w.pair()
		w.server.SetLink(simnet.Link{Down: true}, simnet.Link{Down: true})
		w.expectClosed(host, pipe.ErrTimeout)
	})
}

func TestRoomLastsThroughMigration(t *testing.T) {
	inWorld(t, func(w *world) {
		code := w.persistentRoom()
		founder := w.join(code)
		if !founder.IsHost() {
			w.Fatal("the first into a vacant room is not its host")
		}
		heir, other := w.join(code), w.join(code)
		w.expect(founder, room.Event{Kind: room.EventPromoted},
			room.Event{Kind: room.EventConnected, From: 2}, room.Event{Kind: room.EventConnected, From: 3})

		w.delete("/rooms/"+code+"/host", adminToken)
		w.expect(other, room.Event{Kind: room.EventHostUnavailable})
		w.wantError(other.SendToHost(nil, pipe.Reliable), room.ErrNoHost)
		w.expectClosed(founder, blitz.ErrHostRemoved)
		w.expect(heir, room.Event{Kind: room.EventHostUnavailable}, room.Event{Kind: room.EventPromoted},
			room.Event{Kind: room.EventConnected, From: 3})
		w.expect(other, room.Event{Kind: room.EventHostAvailable})

		w.must(other.SendToHost([]byte("hello"), pipe.Reliable))
		w.expect(heir, room.Event{Kind: room.EventMessage, From: 3, Data: []byte("hello")})
		w.delete("/rooms/"+code, heir.HostToken())
		w.expectClosed(heir, blitz.ErrRoomClosed)
	})
}

func TestDecliningPassesThePromotionOn(t *testing.T) {
	inWorld(t, func(w *world) {
		code, declining := w.persistentRoom(), w.config
		declining.DeclinePromotion = true
		_, err := room.Join(w.Context(), declining, code)
		w.wantError(err, room.ErrPromotionDeclined)

		founder, decliner, heir := w.join(code), w.keep(room.Join(w.Context(), declining, code)), w.join(code)
		start := time.Now()
		w.must(founder.Close())
		w.expect(heir, room.Event{Kind: room.EventHostUnavailable}, room.Event{Kind: room.EventPromoted})
		if took := time.Since(start); took >= blitz.ClaimLifetime {
			w.Errorf("the offer ran out before it was passed on, after %v", took)
		}
		w.expect(decliner, room.Event{Kind: room.EventHostUnavailable})
		w.expectClosed(decliner, room.ErrPromotionDeclined)
	})
}

func TestCloseDuringPromotionFreesEverySocket(t *testing.T) {
	inWorld(t, func(w *world) {
		for delay := time.Duration(0); delay < 100*time.Millisecond; delay += 5 * time.Millisecond {
			code := w.persistentRoom()
			founder, heir := w.join(code), w.join(code)
			w.must(founder.Close())
			time.Sleep(delay)
			w.must(heir.Close())
			w.wantError(heir.Err(), pipe.ErrLeft)
			if open := w.players.Stats().UDPSockets; open != 0 {
				w.Fatalf("closing %v into a promotion left %d sockets open", delay, open)
			}
		}
	})
}

func TestLinksNoServerCode(t *testing.T) {
	t.Parallel()
	const module = "github.com/culvert/culvert/"
	output, err := exec.Command("go", "list", "-deps", ".").Output()
	imports := strings.Fields(string(output))
	if err != nil || !slices.Contains(imports, module+"relay/blitz") {
		t.Fatalf("go list failed (%v), or lacks the codec", err)
	}
	for _, server := range []string{"relay", "broker"} {
		if slices.Contains(imports, module+server) {
			t.Errorf("the package links %s", server)
		}
	}
}
