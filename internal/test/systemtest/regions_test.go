package systemtest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/net/probe"
	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/relay"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
)

// startRegion starts a relay at a given round trip from players of [world.prober].
func (w *world) startRegion(id string, roundTrip time.Duration) (ip string, kill func()) {
	config := w.relayConfig()
	config.Bind, config.Region, config.Transports = w.nextIP(), id, nil
	host := w.net.Host(config.Bind)
	config.Network = host
	host.SetLink(simnet.Link{Delay: roundTrip / 2}, simnet.Link{Delay: roundTrip / 2})
	w.startRelay(config)
	return config.Bind, w.killRelay
}

// prober is a player whose own link adds no delay.
func (w *world) prober(down simnet.Link) *player {
	p := w.player("prober", "")
	p.host.SetLink(simnet.Link{DropUDP: down.DropUDP}, down)
	return p
}

func (p *player) findRegion(current string) sdk.RegionReport {
	p.w.Helper()
	report, err := p.client.FindRegion(p.w.Context(), sdk.RegionQuery{
		BrokerURL: brokerURL(brokerIP), BrokerPin: p.w.brokerPin, Current: current,
	})
	p.w.must(err)
	return report
}

func overUDPAndHTTP(t *testing.T, test func(w *world, blockUDP bool)) {
	t.Helper()
	for name, blockUDP := range map[string]bool{"udp": false, "http": true} {
		t.Run(name, func(t *testing.T) {
			emptyWorld(t, func(w *world) {
				w.startBroker()
				test(w, blockUDP)
			})
		})
	}
}

func TestJitterAndMildLossMoveNobody(t *testing.T) {
	t.Parallel()
	overUDPAndHTTP(t, func(w *world, blockUDP bool) {
		w.startRegion("near", 30*time.Millisecond)
		w.startRegion("next", 33*time.Millisecond)
		w.startRegion("far", 120*time.Millisecond)
		p := w.prober(simnet.Link{Jitter: 8 * time.Millisecond, Loss: 0.05, DropUDP: blockUDP})
		current := ""
		for round := range fewerWhenRacing(100) {
			report := p.findRegion(current)
			if len(report.Ranking) != 3 || report.Ranking[2].Region != "far" || round > 0 && report.Best != current {
				w.Fatalf("round %d, in %q: got %+v", round, current, report.Ranking)
			}
			current = report.Best
		}
	})
}

func TestHeavyLossOutweighsDistance(t *testing.T) {
	t.Parallel()
	emptyWorld(t, func(w *world) {
		w.startBroker()
		lossy, _ := w.startRegion("lossy", 20*time.Millisecond)
		w.startRegion("clean", 60*time.Millisecond)
		for dropEvery, want := range map[int]string{10: "lossy", 3: "clean"} {
			replies := 0
			w.net.Filter(func(from, _ netip.AddrPort, _ []byte) bool {
				if from.Addr().String() != lossy {
					return true
				}
				replies++
				return replies%dropEvery != 0
			})
			if report := w.prober(simnet.Link{}).findRegion(""); report.Best != want {
				w.Errorf("with one reply in %d lost: got %+v", dropEvery, report.Ranking)
			}
		}
	})
}

func TestADeadRegionDelaysNobodyLong(t *testing.T) {
	t.Parallel()
	overUDPAndHTTP(t, func(w *world, blockUDP bool) {
		const slowest = 300 * time.Millisecond
		w.startRegion("near", 30*time.Millisecond)
		w.startRegion("far", slowest)
		dead, _ := w.startRegion("dead", 10*time.Millisecond)
		w.net.Host(dead).SetLink(simnet.Link{Down: true}, simnet.Link{Down: true})
		p, start := w.prober(simnet.Link{DropUDP: blockUDP}), time.Now()
		report := p.findRegion("dead")
		if took := time.Since(start); took >= time.Second+slowest {
			w.Errorf("it took %v", took)
		}
		got := ""
		for _, entry := range report.Ranking {
			got += fmt.Sprintf("%s %.0f, ", entry.Region, entry.Score)
		}
		if got != "near 30, far 300, dead 100000, " {
			w.Errorf("got %s", got)
		}
		if open := p.host.Stats(); open.UDPSockets != 0 {
			w.Errorf("sockets were left open: %+v", open)
		}
		time.Sleep(5 * time.Second)
		if report := p.findRegion("dead"); len(report.Regions) != 2 || report.Best != "near" {
			w.Errorf("once the broker knows: got %+v", report)
		}
	})
}

func TestAPartyIsPlacedWhereItsWorstPlayerDoesBest(t *testing.T) {
	t.Parallel()
	emptyWorld(t, func(w *world) {
		w.startBroker()
		w.startRegion("eu", 20*time.Millisecond)
		_, killUS := w.startRegion("us", 80*time.Millisecond)
		w.startRegion("ap", 250*time.Millisecond)
		inEurope := w.prober(simnet.Link{}).findRegion("").Measurements
		inAsia := api.Measurements{Regions: []api.Measurement{
			{ID: "ap", RTTMs: 15}, {ID: "US", RTTMs: 120}, {ID: "eu", RTTMs: 200}, {ID: "closed", RTTMs: 1},
		}}
		place := func(match string, players ...api.Measurements) string {
			tickets, err := w.game.Tickets(w.Context(), gameserver.Request{
				Match: match, Players: players, Members: []gameserver.Member{{Player: "alice", Pipe: "voice"}},
			})
			w.must(err)
			return tickets[0].Relay.Region
		}
		if got := place("both", inEurope, inAsia) + place("both", inAsia) + place("alone", inAsia); got != "ususap" {
			w.Errorf("got %s, want us, us again and ap", got)
		}
		onlyAP := api.Measurements{Regions: inAsia.Regions[:1]}
		if got := place("crowd", append(slices.Repeat([]api.Measurements{inEurope}, 39), onlyAP)...); got != "eu" {
			w.Errorf("one player of 40 took the match to %s", got)
		}
		place("unmeasured", api.Measurements{Regions: []api.Measurement{{ID: "eu", RTTMs: -1}}})
		killUS()
		time.Sleep(5 * time.Second)
		if got := place("later", inEurope, inAsia); got != "eu" {
			w.Errorf("without us: got %s, want eu", got)
		}
	})
}

func TestTheBrokerRanksForStrangersWithinLimits(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		caller := w.caller(brokerURL(brokerIP), w.brokerPin)
		var got api.Ranking
		rank := func(body string) error {
			return caller.Do(w.Context(), http.MethodPost, "/v1/regions/best", "", json.RawMessage(body), &got)
		}
		const good = `{"new":1,"players":[{"regions":[{"id":"EU","rttMs":96,"loss":0.1,"new":1},{"id":"x","rttMs":"?"}]}]}`
		w.must(rank(good))
		if got.Best != "eu" || len(got.Ranking) != 1 || got.Ranking[0].Score != 146 {
			w.Errorf("got %+v", got)
		}
		w.wantErr(rank(`{"players":[]}`), api.ErrInvalidRequest)
		w.wantErr(rank(`{"players":"alice"}`), api.ErrInvalidRequest)
		var err error
		for i := 0; i < 5000 && err == nil; i++ {
			err = rank(good)
		}
		w.wantErr(err, pipe.ErrRateLimited)
		w.wantErr(caller.Do(w.Context(), http.MethodGet, "/v1/regions", "", nil, nil), pipe.ErrRateLimited)
	})
}

func TestProbesAreNoAmplifier(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		request := probe.Tag{1}.Request()
		for packet, want := range map[string]int{
			string(request):                   len(request),
			string(request) + "and some more": len(request),
			string(request[:len(request)-1]):  0,
			string(probe.Tag{1}.Reply()):      0,
		} {
			host, send := w.stranger(relay.DefaultPipePort)
			send([]byte(packet))
			time.Sleep(15 * time.Second)
			if got := host.Stats().BytesReceived; got != want {
				w.Errorf("%q drew %d bytes, want %d", packet, got, want)
			}
		}
	})
}
