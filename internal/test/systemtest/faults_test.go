package systemtest

import (
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/relay"
	"github.com/culvert/culvert/sdk"
)

var faultSchedules = flag.Int("fault-schedules", 24, "how many seeds TestRandomFaultsLoseNothing tries")

// ledger knows only what the games sent and heard, and nothing of the protocol.
type ledger struct {
	mu         sync.Mutex
	owed, got  map[[2]string][]uint64 // by sender and recipient
	complaints []string
}

func newLedger() *ledger {
	return &ledger{owed: map[[2]string][]uint64{}, got: map[[2]string][]uint64{}}
}

func filled(n uint64, size int) []byte {
	data := binary.BigEndian.AppendUint64(make([]byte, 0, size+8), n)
	for i := range size {
		data = append(data, byte(i)^byte(n))
	}
	return data
}

// send broadcasts, unless it is given a list.
func (l *ledger) send(from *member, everyone, list []string, n uint64, size int) {
	err := from.SendMessage(context.Background(), sdk.Message{Data: filled(n, size), Delivery: pipe.Reliable, To: list})
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.complaints = append(l.complaints, fmt.Sprintf("%s could not send: %v", from.name, err))
	}
	for _, to := range everyone {
		if to != from.name && (list == nil || slices.Contains(list, to)) {
			l.owed[[2]string{from.name, to}] = append(l.owed[[2]string{from.name, to}], n)
		}
	}
}

func (l *ledger) listen(ctx context.Context, m *member) {
	for e := range m.Events(ctx) {
		l.mu.Lock()
		switch pair := [2]string{e.From, m.name}; e.Kind {
		case sdk.EventMessage:
			n := binary.BigEndian.Uint64(e.Data)
			if l.got[pair] = append(l.got[pair], n); !slices.Equal(e.Data, filled(n, len(e.Data)-8)) {
				l.complaints = append(l.complaints, fmt.Sprintf("%v: message %d is damaged", pair, n))
			}
		case sdk.EventGap, sdk.EventLeft, sdk.EventClosed, sdk.EventRefused:
			l.complaints = append(l.complaints, fmt.Sprintf("%s got %v from %q: %v", m.name, e.Kind, e.From, e.Err))
		}
		l.mu.Unlock()
	}
}

func (l *ledger) problems() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	problems := slices.Clone(l.complaints)
	for pair, owed := range l.owed {
		got, same := l.got[pair], 0
		for same < min(len(got), len(owed)) && got[same] == owed[same] {
			same++
		}
		if same < max(len(got), len(owed)) {
			problems = append(problems, fmt.Sprintf("%v: %d of %d came, and they differ from the %dth", pair, len(got), len(owed), same+1))
		}
	}
	return problems
}

// Four members send all the while that connections are reset, links fail, relays die or drain, and the broker is cut off.
func TestRandomFaultsLoseNothing(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*faultSchedules) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			emptyWorld(t, func(w *world) { w.playThroughFaults(seed) })
		})
	}
}

func (w *world) playThroughFaults(seed uint64) {
	random, book := rand.New(rand.NewPCG(seed, 1)), newLedger()
	w.startBroker()
	type process struct {
		*relay.Relay
		kill func()
	}
	relays, started := map[string]process{}, 0
	startRelay := func() {
		started++
		config := w.relayAt(fmt.Sprint("192.0.2.", 100+started), "eu")
		config.DrainTimeout = time.Millisecond
		w.startRelay(config)
		relays[w.relay.Info().Run] = process{w.relay, w.killRelay}
	}
	startRelay()
	startRelay()
	names := []string{"a", "b", "c", "d"}
	var members []*member
	for _, name := range names {
		p := w.player(name, []string{"quic", "websocket", sealed}[random.IntN(3)])
		members = append(members, p.join("game"))
	}
	time.Sleep(time.Second)
	var stops []func()
	for i, m := range members {
		own := rand.New(rand.NewPCG(seed, uint64(2+i)))
		w.spawn(func(ctx context.Context) { book.listen(ctx, m) })
		stops = append(stops, w.every(time.Duration(60+20*i)*time.Millisecond, func(n int) {
			list, size := [][]string{nil, nil, {names[own.IntN(4)]}, names[:2]}[own.IntN(4)], own.IntN(100)
			if own.IntN(40) == 0 {
				size = own.IntN(60_000)
			}
			book.send(m, names, list, uint64(n), size)
		}))
	}

	var history []string
	var outages sync.WaitGroup
	cutOff := func(host *simnet.Host, most time.Duration, restored simnet.Link) {
		host.SetLink(simnet.Link{Down: true}, simnet.Link{Down: true})
		length := time.Duration(random.Int64N(int64(most)))
		outages.Go(func() {
			time.Sleep(length)
			host.SetLink(restored, restored)
		})
	}
	for range 1 + random.IntN(5) {
		time.Sleep(time.Duration(random.Int64N(int64([]time.Duration{100 * time.Millisecond, 2 * time.Second}[random.IntN(2)]))))
		victim, fault := members[random.IntN(4)], []string{"reset", "reset", "outage", "kill", "kill", "drain", "broker"}[random.IntN(7)]
		history = append(history, fmt.Sprint(time.Now().Format("05.000 "), fault, " ", victim.name))
		var busiest process
		for _, r := range relays {
			if busiest.Relay == nil || r.Connections() > busiest.Connections() {
				busiest = r
			}
		}
		switch fault {
		case "reset":
			victim.host.Crash()
		case "outage":
			cutOff(victim.host, 10*time.Second, nearby)
		case "broker":
			cutOff(w.net.Host(brokerIP), 2*time.Second, simnet.Link{})
		case "kill":
			busiest.kill()
			delete(relays, busiest.Info().Run)
			startRelay()
		case "drain":
			startRelay()
			delete(relays, busiest.Info().Run)
			busiest.Shutdown()
		}
	}
	outages.Wait()
	time.Sleep(3 * time.Second)
	for _, stop := range stops {
		stop()
	}
	ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
	defer cancel()
	for _, m := range members {
		if err := m.Flush(ctx); err != nil {
			w.Errorf("%s's Flush: %v", m.name, err)
		}
	}
	synctest.Wait()
	if problems := book.problems(); len(problems) > 0 || w.Failed() {
		w.Errorf("after %q: %q", history, problems)
	}
}
