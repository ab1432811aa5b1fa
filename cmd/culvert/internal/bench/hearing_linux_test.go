package bench

import (
	"context"
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
)

const voiceRate, voiceSize = 50, 100

// BenchmarkHearing gives the figures for roles in docs/performance.md. Relays run on core 0, so pin this to another,
// which the broker shares.
// Run it with -benchtime 1x: each part repeats its own measurement.
func BenchmarkHearing(b *testing.B) {
	check(b, e2e.Build(b.TempDir()))
	for _, way := range []string{"http", "director"} {
		b.Run("change/"+way, func(b *testing.B) { timeChanges(startStage(b), way) })
		b.Run("failover/"+way, func(b *testing.B) { timeFailovers(startStage(b), way) })
		b.Run("rewrite/"+way, func(b *testing.B) { weighRewrites(startStage(b), way) })
	}
	b.Run("loudest", func(b *testing.B) {
		allCores, allBytes := weighCrowd(startStage(b), 0)
		cores, bytes := weighCrowd(startStage(b), 4)
		report(b, map[string]float64{
			"all-%core": 100 * allCores, "loudest-%core": 100 * cores, "cpu-ratio": cores / allCores,
			"all-KB/s": allBytes / 1000, "loudest-KB/s": bytes / 1000, "bytes-ratio": bytes / allBytes,
			"all-%delivered": 100 * allBytes / (crowdSpeakers * voiceRate * voiceSize),
		})
	})
}

func report(b *testing.B, metrics map[string]float64) {
	b.ReportMetric(0, "ns/op")
	for unit, value := range metrics {
		b.ReportMetric(value, unit)
	}
}

// stage is a fleet with one relay, and the players of one pipe.
type stage struct {
	*fleet
	relay  *e2e.Process
	client *sdk.Client
	tasks  sync.WaitGroup
	ctx    context.Context
	stop   func()
}

func startStage(b *testing.B) *stage {
	s := &stage{fleet: startFleet(b, newCertificate(b))}
	s.relay, s.client = s.startRelay(), sdk.NewClient(sdk.Config{RootCAs: s.tls.roots})
	ctx, cancel := context.WithCancel(b.Context())
	s.ctx, s.stop = ctx, sync.OnceFunc(func() {
		cancel()
		s.tasks.Wait()
		_ = s.client.Close() // the figures are in
	})
	b.Cleanup(s.stop)
	return s
}

// join calls heard, from one goroutine, with each message that the member gets.
func (s *stage) join(member gameserver.Member, heard func(sdk.Event)) *sdk.Pipe {
	member.Pipe = "voice"
	ticket, err := s.game.Ticket(s.ctx, "match", member)
	check(s.B, err)
	p, err := s.client.Join(s.ctx, ticket)
	check(s.B, err)
	s.tasks.Go(func() {
		for event := range p.Events(s.ctx) {
			if event.Kind == sdk.EventMessage && heard != nil {
				heard(event)
			}
		}
	})
	return p
}

func (s *stage) writer(way string) func(map[string][]string) error {
	if way == "http" {
		return func(hears map[string][]string) error { return s.game.SetHearing(s.ctx, "match", "voice", hears) }
	}
	return s.join(gameserver.Member{Player: "server", Director: true, Hidden: true, Receive: new(false)}, nil).SetHearing
}

func (s *stage) every(interval time.Duration, do func(n int)) {
	s.tasks.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for n := 0; s.ctx.Err() == nil; n++ {
			do(n)
			<-ticker.C
		}
	})
}

// duet has two speakers send each millisecond. The function returned waits until a listed listener hears what one of
// them has sent since a given time, and says how long after it that was.
func (s *stage) duet() func(speaker string, since time.Time) time.Duration {
	type heard struct {
		from       string
		sentAt, at time.Time
	}
	latest := make(chan heard, 1024)
	s.join(gameserver.Member{Player: "listener", Hearing: pipe.HearListed}, func(event sdk.Event) {
		select {
		case latest <- heard{event.From, time.Unix(0, int64(binary.BigEndian.Uint64(event.Data))), time.Now()}:
		default:
		}
	})
	for _, name := range []string{"0", "1"} {
		speaker := s.join(gameserver.Member{Player: name, Receive: new(false)}, nil)
		s.every(time.Millisecond, func(int) {
			_ = speaker.Broadcast(binary.BigEndian.AppendUint64(nil, uint64(time.Now().UnixNano())), pipe.Unreliable) // it fails between relays
		})
	}
	return func(speaker string, since time.Time) time.Duration {
		for timeout := time.After(10 * time.Second); ; {
			select {
			case got := <-latest:
				if got.from == speaker && got.sentAt.After(since) {
					return got.at.Sub(since)
				}
			case <-timeout:
				s.Fatalf("speaker %s is not heard", speaker)
			}
		}
	}
}

func reportTimes(b *testing.B, times []time.Duration) {
	slices.Sort(times)
	report(b, map[string]float64{"p50-ms": milliseconds(times[len(times)/2]), "max-ms": milliseconds(slices.Max(times))})
}

// timeChanges counts from the call until the listener hears its new speaker.
func timeChanges(s *stage, way string) {
	await, write := s.duet(), s.writer(way)
	var times []time.Duration
	for n := range 100 {
		time.Sleep(20 * time.Millisecond)
		speaker, began := strconv.Itoa(n%2), time.Now()
		check(s.B, write(map[string][]string{"listener": {speaker}}))
		times = append(times, await(speaker, began))
	}
	reportTimes(s.B, times)
}

func timeFailovers(s *stage, way string) {
	await := s.duet()
	check(s.B, s.writer(way)(map[string][]string{"listener": {"0"}}))
	var times []time.Duration
	for range 5 {
		spare := s.startRelay()
		time.Sleep(time.Second)
		await("0", time.Now().Add(-time.Second))
		began := time.Now()
		s.relay.Kill()
		times = append(times, time.Since(began)+await("0", time.Now()))
		s.relay = spare
	}
	reportTimes(s.B, times)
}

// weigh has the speakers talk, and returns the relay's share of a core. Level gives each message's.
func (s *stage) weigh(speakers []*sdk.Pipe, duration time.Duration, level func(speaker, frame int) int, counting *atomic.Bool) (cores, seconds float64) {
	r, err := NewRun(Options{WarmUp: duration / 4, Duration: duration, PID: s.relay.ID()}, "message")
	check(s.B, err)
	data := make([]byte, voiceSize)
	check(s.B, r.onSchedule(s.ctx, voiceRate*len(speakers), func(n int, counts bool) {
		counting.Store(counts)
		i := n % len(speakers)
		check(s.B, speakers[i].SendMessage(s.ctx, sdk.Message{Data: data, Delivery: pipe.Unreliable, NoWait: true, Level: level(i, n/len(speakers))}))
	}))
	counting.Store(false)
	return r.report.Server.Cores, r.report.Seconds
}

// weighRewrites has 100 players, of whom 30 speak. Each hears ten others, and every list changes by a name at each rewrite.
func weighRewrites(s *stage, way string) {
	const players, listed, rounds = 100, 10, 12
	var speakers []*sdk.Pipe
	var counting, rewriting atomic.Bool
	var frames atomic.Int64
	for i := range players {
		p := s.join(gameserver.Member{Player: strconv.Itoa(i), Hearing: pipe.HearListed}, func(sdk.Event) {
			if counting.Load() {
				frames.Add(1)
			}
		})
		if i%10 < 3 { // so that any ten neighbours have three speakers
			speakers = append(speakers, p)
		}
	}
	write := s.writer(way)
	s.every(100*time.Millisecond, func(n int) {
		hears := map[string][]string{}
		for i := range players * listed {
			listener := strconv.Itoa(i / listed)
			hears[listener] = append(hears[listener], strconv.Itoa((i/listed+1+i%listed+n%80)%players))
		}
		if n > 0 && !rewriting.Load() {
			return
		} else if err := write(hears); err != nil && s.ctx.Err() == nil {
			s.Error(err)
		}
	})
	var cores, heard [2]float64
	for round := range 2 * rounds { // in short turns, so that a change in the machine's speed falls on both
		rewriting.Store(round%2 == 1)
		used, seconds := s.weigh(speakers, time.Second, func(int, int) int { return 0 }, &counting)
		cores[round%2] += used / rounds
		heard[round%2] += float64(frames.Swap(0)) / seconds / rounds
	}
	report(s.B, map[string]float64{
		"steady-%core": 100 * cores[0], "rewritten-%core": 100 * cores[1], "%added": 100 * (cores[1]/cores[0] - 1),
		"steady-frames/s": heard[0], "rewritten-frames/s": heard[1],
	})
}

const crowd, crowdSpeakers = 200, 50

// weighCrowd returns the relay's share of a core, and the bytes of payload a second that a silent member gets on average.
// Each speaker's level swells and fades every few seconds.
func weighCrowd(s *stage, loudest int) (cores, bytesPerSecond float64) {
	defer s.stop()
	var members []*sdk.Pipe
	var counting atomic.Bool
	var bytes atomic.Int64
	for i := range crowd {
		members = append(members, s.join(gameserver.Member{Player: strconv.Itoa(i), Loudest: loudest}, func(event sdk.Event) {
			if i >= crowdSpeakers && counting.Load() {
				bytes.Add(int64(len(event.Data)))
			}
		}))
	}
	cores, seconds := s.weigh(members[:crowdSpeakers], 4*time.Second, func(speaker, frame int) int {
		return int(90 + 20*math.Sin(float64(speaker)+float64(frame)/float64(30+speaker)))
	}, &counting)
	return cores, float64(bytes.Load()) / seconds / (crowd - crowdSpeakers)
}
