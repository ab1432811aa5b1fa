package processtest

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/gameserver"
)

var homeLink = e2e.Shape{Delay: 20 * time.Millisecond, BitsPerSecond: 10_000_000, Buffer: 100 * time.Millisecond}

const shapedTime = 20 * time.Second

// shapedRig is the real server, with players beside it and players across a shaped link.
type shapedRig struct {
	*testing.B
	beside, across e2e.Shell
	game           *gameserver.Client
	began          time.Time
	workers        sync.WaitGroup
}

func newShapedRig(b *testing.B, shape e2e.Shape) *shapedRig {
	r := &shapedRig{B: b, began: time.Now()}
	r.beside, r.across = e2e.ShapedNamespaces(b, shape)
	const key = "the-benchmark's-api-key"
	server := r.beside.With("CULVERT_API_KEYS="+key).Start(b, "serve", "--bind", e2e.ServerAddress)
	server.Stdout.Await(readyLine)
	var err error
	r.game, err = gameserver.NewClient(gameserver.Config{
		BrokerURL: server.Stdout.Field("Broker URL"), BrokerPin: server.Stdout.Field("Broker pin"), APIKey: key,
		Network: r.beside.Network(),
	})
	r.must(err)
	b.Cleanup(r.workers.Wait)
	b.Cleanup(func() { _ = r.game.Close() })
	return r
}

func (r *shapedRig) must(err error) {
	if r.Helper(); err != nil {
		r.Fatal(err)
	}
}

func (r *shapedRig) join(name, via string, where e2e.Shell) *sdk.Pipe {
	transports := map[string]transport.Transport{
		"quic": transport.QUIC{Network: where.Network()}, "websocket": transport.WebSocket{Network: where.Network()},
	}
	client := sdk.NewClient(sdk.Config{Network: where.Network(), Transports: []transport.Transport{transports[via]}})
	r.Cleanup(func() { _ = client.Close() }) // a stream is still running
	ticket, err := r.game.Ticket(r.Context(), "match", gameserver.Member{Player: name, Pipe: "pipe"})
	r.must(err)
	joined, err := client.Join(r.Context(), ticket)
	r.must(err)
	return joined
}

// play sends messages that start with the time, at an interval and for a duration.
func (r *shapedRig) play(from *sdk.Pipe, interval, duration time.Duration, size func(n int) int) {
	for n, start := 0, time.Now(); n < int(duration/interval); n++ {
		time.Sleep(time.Until(start.Add(time.Duration(n) * interval)))
		message := make([]byte, size(n))
		binary.LittleEndian.PutUint64(message, uint64(time.Since(r.began)))
		r.must(from.Broadcast(message, pipe.Sequenced))
	}
	time.Sleep(300 * time.Millisecond)
}

// audience is what one member receives. It accepts every stream, and counts its bytes.
type audience struct {
	streamed atomic.Int64
	mu       sync.Mutex
	delays   map[int][]time.Duration // by the size of the message
}

func (a *audience) Write(p []byte) (int, error) {
	a.streamed.Add(int64(len(p)))
	return len(p), nil
}

func (r *shapedRig) listen(to *sdk.Pipe) *audience {
	a := &audience{delays: map[int][]time.Duration{}}
	r.workers.Go(func() {
		for event := range to.Events(context.Background()) {
			if event.Kind == sdk.EventStream && event.Stream.Accept() == nil {
				r.workers.Go(func() { _, _ = io.Copy(a, event.Stream) }) // it ends with the pipe
			} else if event.Kind == sdk.EventMessage {
				delay := time.Since(r.began) - time.Duration(binary.LittleEndian.Uint64(event.Data))
				a.mu.Lock()
				a.delays[len(event.Data)] = append(a.delays[len(event.Data)], delay)
				a.mu.Unlock()
			}
		}
	})
	return a
}

// take returns the sorted delays of the messages of one size since the last call.
func (a *audience) take(size int) []time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	defer delete(a.delays, size)
	return slices.Sorted(slices.Values(a.delays[size]))
}

func (r *shapedRig) pour(to io.Writer) {
	r.workers.Go(func() {
		for chunk := make([]byte, 32<<10); ; {
			if _, err := to.Write(chunk); err != nil {
				return
			}
		}
	})
}

// upload starts an endless stream, and returns a function that gives its share of the link so far, in percent.
func (r *shapedRig) upload(from *sdk.Pipe, player string, to *audience) func() float64 {
	for !slices.ContainsFunc(from.Members(), func(m sdk.Member) bool { return m.Player == player }) {
		time.Sleep(10 * time.Millisecond)
	}
	stream, err := from.OpenStream(r.Context(), player, "file")
	r.must(err)
	r.pour(stream)
	began := time.Now()
	return func() float64 {
		return 100 * 8 * float64(to.streamed.Load()) / time.Since(began).Seconds() / float64(homeLink.BitsPerSecond)
	}
}

func onBothTransports(b *testing.B, shape e2e.Shape, run func(r *shapedRig, via string)) {
	for _, via := range []string{"quic", "websocket"} {
		b.Run(via, func(b *testing.B) { run(newShapedRig(b, shape), via) })
	}
}

// BenchmarkShapedVoiceBesideAFile measures what a file adds to the delay of 50 Hz voice on the same connections.
func BenchmarkShapedVoiceBesideAFile(b *testing.B) {
	for _, side := range []string{"sender", "receiver"} {
		b.Run(side, func(b *testing.B) {
			onBothTransports(b, homeLink, func(r *shapedRig, via string) {
				senderAt, receiverAt := r.across, r.beside
				if side == "receiver" {
					senderAt, receiverAt = receiverAt, senderAt
				}
				alice, bob := r.join("alice", via, senderAt), r.listen(r.join("bob", via, receiverAt))
				speak := func(d time.Duration) []time.Duration {
					r.play(alice, 20*time.Millisecond, d, func(int) int { return 100 })
					return bob.take(100)
				}
				idle, share := speak(shapedTime/5), r.upload(alice, "bob", bob)
				busy := speak(shapedTime)
				r.ReportMetric(share(), "%link")
				r.ReportMetric(float64(int(shapedTime/(20*time.Millisecond))-len(busy)), "frames-lost")
				for _, p := range []int{50, 99} {
					added := busy[len(busy)*p/100] - idle[len(idle)/2]
					r.ReportMetric(added.Seconds()*1000, fmt.Sprintf("p%d-added-ms", p))
				}
			})
		})
	}
}

// BenchmarkShapedFileBesideTCP measures what a file keeps of a link that the kernel's own TCP is filling.
func BenchmarkShapedFileBesideTCP(b *testing.B) {
	onBothTransports(b, homeLink, func(r *shapedRig, via string) {
		alice, bob := r.join("alice", via, r.beside), r.listen(r.join("bob", via, r.across))
		listener, err := r.beside.Network().Listen(e2e.ServerAddress + ":80")
		r.must(err)
		defer listener.Close()
		download, err := r.across.Network().Dial(r.Context(), listener.Addr().String())
		r.must(err)
		defer download.Close()
		source, err := listener.Accept()
		r.must(err)
		defer source.Close()
		r.pour(source)
		r.workers.Go(func() { _, _ = io.Copy(io.Discard, download) }) // it ends when it is closed

		share := r.upload(alice, "bob", bob)
		time.Sleep(shapedTime / 2)
		r.ReportMetric(share(), "%link")
	})
}

// BenchmarkShapedBadListener measures a file to a good link while another goes to a bad one.
func BenchmarkShapedBadListener(b *testing.B) {
	bad := e2e.Shape{Delay: 100 * time.Millisecond, BitsPerSecond: 300_000, Buffer: time.Second, Loss: 0.05}
	onBothTransports(b, bad, func(r *shapedRig, via string) {
		alice, bob := r.join("alice", via, r.beside), r.listen(r.join("bob", via, r.beside))
		carol := r.listen(r.join("carol", via, r.across))
		r.upload(alice, "carol", carol)
		r.play(alice, 20*time.Millisecond, shapedTime/4, func(int) int { return 100 })
		delays := bob.take(100)
		r.ReportMetric(delays[len(delays)*99/100].Seconds()*1000, "other's-p99-ms")
		r.ReportMetric(float64(carol.streamed.Load())/1000, "bad-link-kB")
	})
}

// BenchmarkShapedVideo sends 2 Mbit/s to eight members over QUIC, with 1% loss and a 20 ms round trip on each leg.
func BenchmarkShapedVideo(b *testing.B) {
	const viewers, keyframe, frame, deadline = 8, 40_000, (250_000 - 40_000) / 29, 250 * time.Millisecond
	r := newShapedRig(b, e2e.Shape{Delay: 10 * time.Millisecond, BitsPerSecond: 1e9, Buffer: time.Second, Loss: 0.01})
	var audiences []*audience
	for n := range viewers {
		audiences = append(audiences, r.listen(r.join(fmt.Sprint(n), "quic", r.across)))
	}
	const seconds = 30
	r.play(r.join("camera", "quic", r.across), time.Second/30, seconds*time.Second, func(n int) int {
		if n%30 == 0 {
			return keyframe
		}
		return frame
	})
	inTime := map[int]int{}
	for _, a := range audiences {
		for _, size := range []int{keyframe, frame} {
			count, _ := slices.BinarySearch(a.take(size), deadline)
			inTime[size] += count
		}
	}
	b.ReportMetric(100*float64(inTime[keyframe]+inTime[frame])/(viewers*seconds*30), "%frames")
	b.ReportMetric(100*float64(inTime[keyframe])/(viewers*seconds), "%keyframes")
}
