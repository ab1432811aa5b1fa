package systemtest

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/culvert/culvert/sdk/files"
	"github.com/culvert/culvert/sdk/gameserver"
)

// audience is a sender, and the members who each save its file.
type audience struct {
	alice   *member
	members []*member
	folders []*downloads
	players []string
	data    []byte
	// savedAfter is when each member had it all.
	savedAfter map[string]time.Duration
}

func (w *world) audience(count, size, bytesPerSecond int) *audience {
	a := &audience{data: randomBytes(size)}
	for range count {
		a.add(w, files.ReceiveOptions{})
	}
	a.alice = w.player("alice", "websocket").joinWith(w.ticketFor(gameserver.Member{Player: "alice", Pipe: "voice", BytesPerSecond: bytesPerSecond}))
	return a
}

func (a *audience) add(w *world, options files.ReceiveOptions) {
	m := w.player(fmt.Sprint("player", len(a.players)), "websocket").join("voice")
	a.members, a.players = append(a.members, m), append(a.players, m.name)
	a.folders = append(a.folders, m.saveFiles(w.TempDir(), options))
}

// send checks every copy, and returns what the sender put on the network as a multiple of the file.
func (a *audience) send(progress func(files.Progress)) (cost float64) {
	w := a.alice.w
	w.Helper()
	time.Sleep(time.Second) // for news of the last to join
	before, start := a.alice.host.Stats().BytesSent, time.Now()
	a.savedAfter = map[string]time.Duration{}
	_, err := files.Send(w.Context(), a.alice.Pipe, w.fileOf(a.data), a.players, files.SendOptions{Progress: func(at files.Progress) {
		if a.savedAfter[at.Player] = time.Since(start); progress != nil {
			progress(at)
		}
	}})
	w.must(err)
	for _, folder := range a.folders {
		folder.wantOnly(map[string][]byte{"map.bin": a.data})
	}
	cost = float64(a.alice.host.Stats().BytesSent-before) / float64(len(a.data))
	w.Logf("%.3f times the file, in %v", cost, time.Since(start))
	return cost
}

// lastOf is how long the first few members took.
func (a *audience) lastOf(count int) (last time.Duration) {
	for _, player := range a.players[:count] {
		last = max(last, a.savedAfter[player])
	}
	return last
}

func TestFileForManyIsUploadedOnce(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		a := w.audience(fewerWhenRacing(39), 1<<20, 0)
		a.alice.host.SetLink(shaped(50_000_000), nearby)
		if a.send(nil) > 1.1 {
			w.Fail()
		}
	})
}

var sharedSize = flag.Int("shared-size", 0, "bytes in the file that TestMeasureFileForMany sends")

// TestMeasureFileForMany is a benchmark, but the fake clock needs a test.
func TestMeasureFileForMany(t *testing.T) {
	if *sharedSize == 0 {
		t.Skip("it runs with -shared-size")
	}
	const members, rate = 39, 20_000_000
	var took [2]time.Duration
	for slow := range took {
		inWorld(t, func(w *world) {
			a := w.audience(members+slow, *sharedSize, 0)
			a.alice.host.SetLink(shaped(rate), nearby)
			for i, m := range a.members {
				if m.host.SetLink(nearby, shaped(rate)); i == members {
					m.host.SetLink(nearby, shaped(rate/10))
				}
			}
			if cost := a.send(nil); cost > 1.1*float64(1+slow) {
				w.Fail()
			}
			took[slow] = a.lastOf(members)
		})
	}
	if t.Logf("%v alone, and %v beside a slow member", took[0], took[1]); took[1] > took[0]*12/10 {
		t.Fail()
	}
}

func TestSharedFileFitsASmallRelay(t *testing.T) {
	t.Parallel()
	emptyWorld(t, func(w *world) {
		w.startBroker()
		config := w.relayConfig()
		config.Limits.MaxQueuedBytesPerConnection = 2 << 20
		w.startRelay(config)
		a := w.audience(12, 512<<10, 0)
		if a.send(nil) > 1.1 { // a connection that passes its limit is closed, and then sends some again
			w.Fail()
		}
	})
}

func TestSharedFileIsChargedToTheRateOnce(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		const size, rate = 2 << 20, 400_000
		a := w.audience(8, size, rate)
		cost, took, due := a.send(nil), a.lastOf(8), size*time.Second/rate
		if cost > 1.1 || took < due*9/10 || took > due*3/2 {
			w.Fatalf("the rate allows it in %v", due)
		}
	})
}

func TestOneReceiverHoldsNobodyBack(t *testing.T) {
	t.Parallel()
	const rest, size, rate = 5, 4 << 20, 5_000_000
	for _, uplink := range oneWhenRacing([]int{rate, 10 * rate}, rate) {
		t.Run(map[int]string{rate: "the sender's link is full", 10 * rate: "the receivers' links are full"}[uplink], func(t *testing.T) {
			run := func(disturb func(w *world, a *audience) func(files.Progress)) (took time.Duration, cost float64) {
				inWorld(t, func(w *world) {
					a := w.audience(rest, size, 0)
					a.alice.host.SetLink(shaped(uplink), nearby)
					for _, m := range a.members {
						m.host.SetLink(nearby, shaped(rate))
					}
					cost = a.send(disturb(w, a))
					took = a.lastOf(rest)
				})
				return took, cost
			}
			alone, _ := run(func(*world, *audience) func(files.Progress) { return nil })
			disturbances := map[string]func(*world, *audience) func(files.Progress){
				"slow": func(w *world, a *audience) func(files.Progress) {
					a.add(w, files.ReceiveOptions{})
					a.members[rest].host.SetLink(nearby, shaped(rate/10))
					return nil
				},
				"late": func(w *world, a *audience) func(files.Progress) {
					a.add(w, files.ReceiveOptions{Accept: func(context.Context, files.Offer) error {
						time.Sleep(alone / 2)
						return nil
					}})
					return nil
				},
				"resuming": func(w *world, a *audience) func(files.Progress) {
					a.add(w, files.ReceiveOptions{})
					return midway(a.members[rest].host.CutTCP)
				},
			}
			for _, kind := range oneWhenRacing(slices.Sorted(maps.Keys(disturbances)), "late") {
				if took, cost := run(disturbances[kind]); took > alone*12/10 || cost > 2.2 {
					t.Errorf("beside a %s receiver the rest took %v, and %v alone; it cost %.2f times the file", kind, took, alone, cost)
				}
			}
		})
	}
}

func TestReceiversShareAgainAfterAnOutage(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		a := w.audience(6, 4<<20, 0)
		a.alice.host.SetLink(shaped(10_000_000), nearby)
		cut := midway(func() {
			for i, m := range append(a.members, a.alice) { // in turn, so that each has a different part
				time.AfterFunc(time.Duration(i)*20*time.Millisecond, m.host.CutTCP)
			}
		})
		if a.send(cut) > 1.2 {
			w.Fail()
		}
	})
}

func TestSharedFileSparesVoice(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		a := w.audience(6, 3<<20, 0)
		a.alice.host.SetLink(shaped(10_000_000), shaped(10_000_000))
		speaker, listener := w.meet(a.alice.player, w.player("bob", "websocket"), "talk")
		recording := listener.record()
		speaker.speak(voiceInterval, 100)
		time.Sleep(time.Second)
		idle := slices.Min(recording.take().ages["alice"])
		a.send(midway(func() { recording.take() }))
		added := percentile(recording.take().ages["alice"], 50) - idle
		if w.Logf("the file added %v to the median", added); added > 3*time.Millisecond {
			w.Fail()
		}
	})
}
