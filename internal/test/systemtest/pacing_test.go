package systemtest

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
)

func shaped(bitsPerSecond int) simnet.Link {
	return simnet.Link{Delay: 20 * time.Millisecond, BitsPerSecond: bitsPerSecond, Buffer: 100 * time.Millisecond}
}

type counter struct{ atomic.Int64 }

func (c *counter) Write(p []byte) (int, error) {
	c.Add(int64(len(p)))
	return len(p), nil
}

// share is how much of a link's rate passed in the time given.
func (c *counter) share(bitsPerSecond int, d time.Duration) float64 {
	c.Store(0)
	time.Sleep(d)
	return float64(c.Load()) * 8 / d.Seconds() / float64(bitsPerSecond)
}

// pour copies without end, until the test does.
func (w *world) pour(from io.WriteCloser, to io.ReadCloser) *counter {
	poured := new(counter)
	w.spawn(func(context.Context) {
		for chunk := make([]byte, 32<<10); ; {
			if _, err := from.Write(chunk); err != nil {
				return
			}
		}
	})
	w.spawn(func(context.Context) { _, _ = io.Copy(poured, to) }) // it ends when it is closed
	w.Cleanup(func() { _, _ = from.Close(), to.Close() })
	return poured
}

func (w *world) upload(from, to *player) *counter {
	return w.pour(w.connect(w.meet(from, to, "files "+to.name)))
}

func percentile(delays []time.Duration, percent int) time.Duration {
	slices.Sort(delays)
	return delays[len(delays)*percent/100]
}

func TestFileTakesTheLinkAndSparesVoice(t *testing.T) {
	t.Parallel()
	const rate = 10_000_000
	for _, side := range oneWhenRacing([]string{"sender", "receiver"}, "sender") {
		t.Run(side, func(t *testing.T) {
			onTransports(t, oneWhenRacing(transportNames[:2], "websocket"), func(w *world, via string) {
				first, second := w.player("alice", via), w.player("bob", via)
				map[string]*player{"sender": first, "receiver": second}[side].host.SetLink(shaped(rate), shaped(rate))
				alice, bob := w.meet(first, second, "voice")
				recording := bob.record()
				alice.speak(voiceInterval, 100)
				time.Sleep(5 * time.Second)
				idle := percentile(recording.take().ages["alice"], 50)

				share := w.upload(first, second).share(rate, 20*time.Second)
				delays := recording.take().ages["alice"]
				median, worst := percentile(delays, 50)-idle, percentile(delays, 99)-idle
				w.Logf("the file took %.1f%% of the link, and added %v to the median and %v to p99", 100*share, median, worst)
				if share < 0.8 || median > 5*time.Millisecond || worst > 20*time.Millisecond || len(delays) < 995 {
					w.Fatalf("that misses the target, or only %d frames came", len(delays))
				}
			})
		})
	}
}

func TestPacingFollowsTheLink(t *testing.T) {
	t.Parallel()
	onTransports(t, oneWhenRacing(transportNames[:2], "websocket"), func(w *world, via string) {
		alice, bob := w.pair(via, via)
		recording := bob.record()
		alice.speak(voiceInterval, 100)
		poured := w.upload(alice.player, bob.player)
		longer, jittery := shaped(4_000_000), shaped(4_000_000)
		longer.Delay, jittery.Jitter = 45*time.Millisecond, time.Millisecond
		for _, link := range []simnet.Link{shaped(5_000_000), shaped(1_000_000), shaped(10_000_000), longer, jittery} {
			bob.host.SetLink(link, link)
			time.Sleep(6 * time.Second)
			recording.take()
			share := poured.share(link.BitsPerSecond, 4*time.Second)
			added := percentile(recording.take().ages["alice"], 50) - link.Delay - nearby.Delay
			w.Logf("%+v: %.0f%%, and %v more", link, 100*share, added)
			if share < 0.7 || added > 15*time.Millisecond {
				w.Fail()
			}
		}
	})
}

func TestPacingFollowsALongerPathBesideVideo(t *testing.T) {
	t.Parallel()
	onTransports(t, oneWhenRacing(transportNames[:2], "quic"), func(w *world, via string) {
		alice, bob := w.pair(via, via)
		link := shaped(10_000_000)
		bob.host.SetLink(link, link)
		bob.watch(time.Second)
		alice.film()
		poured := w.upload(alice.player, bob.player)
		time.Sleep(3 * time.Second)
		link.Delay += 10 * time.Millisecond
		bob.host.SetLink(link, link)
		time.Sleep(6 * time.Second)
		if share := poured.share(link.BitsPerSecond, 6*time.Second); share < 0.35 {
			w.Fatalf("the file has %.0f%% of the link", 100*share)
		}
	})
}

func TestFileKeepsMovingBesideATCPDownload(t *testing.T) {
	t.Parallel()
	onBuiltInTransports(t, func(w *world, via string) {
		alice, bob := w.player("alice", via), w.player("bob", via)
		bob.host.SetLink(shaped(10_000_000), shaped(10_000_000))
		file := w.upload(alice, bob)
		listener, err := w.net.Host(gameIP).Listen(":80")
		w.must(err)
		client, err := bob.host.Dial(w.Context(), gameIP+":80")
		w.must(err)
		server, err := listener.Accept()
		w.must(err)
		w.pour(server, client)
		for range 3 {
			share := file.share(10_000_000, 5*time.Second)
			if w.Logf("%.0f%%", 100*share); share < 0.01 {
				w.Fail()
			}
		}
	})
}

func TestListenerOnABadLinkSlowsNoOther(t *testing.T) {
	t.Parallel()
	onTransports(t, oneWhenRacing(transportNames[:2], "websocket"), func(w *world, via string) {
		alice, bob, carol := w.player("alice", via), w.player("bob", via), w.player("carol", via)
		bad := shaped(300_000)
		bad.Loss = 0.05
		alice.host.SetLink(shaped(10_000_000), shaped(10_000_000))
		carol.host.SetLink(bad, bad)
		slow, fast := w.upload(alice, carol), w.upload(alice, bob)
		if share := fast.share(10_000_000, 12*time.Second); share < 0.75 || slow.Load() < 60_000 {
			w.Fatalf("the good link got %.0f%%, and the bad one %d bytes", 100*share, slow.Load())
		}
	})
}

// film sends 2 Mbit/s at 30 frames a second, with a keyframe of 40 KB each second.
func (m *member) film() (stop func()) {
	return m.w.every(time.Second/30, func(n int) {
		size := (250_000 - 40_000) / 29
		if n%30 == 0 {
			size = 40_000
		}
		m.w.must(m.Broadcast(numbered(n, size), pipe.Sequenced))
	})
}

type viewing struct{ frames, keyframes, missed atomic.Int64 }

// watch counts the frames that come whole and in time.
func (m *member) watch(deadline time.Duration) *viewing {
	v := new(viewing)
	m.w.spawn(func(ctx context.Context) {
		for event := range m.Events(ctx) {
			if v.missed.Add(int64(event.Missed)); event.Kind != sdk.EventMessage || ageOf(event.Data) > deadline {
				continue
			}
			keyframe := numberOf(event.Data)%30 == 0
			if v.frames.Add(1); keyframe {
				v.keyframes.Add(1)
			}
			if keyframe != (len(event.Data) == 40_000) || !keyframe && len(event.Data) != 7241 {
				m.w.Errorf("frame %d has %d bytes", numberOf(event.Data), len(event.Data))
			}
		}
	})
	return v
}

func TestVideoToEightThroughLoss(t *testing.T) {
	t.Parallel()
	const seconds = 30
	inWorld(t, func(w *world) {
		lossy := simnet.Link{Delay: 10 * time.Millisecond, Loss: 0.01}
		var viewings []*viewing
		for n := range 8 {
			viewer := w.player(fmt.Sprint(n), "quic").join("camera")
			viewer.host.SetLink(lossy, lossy)
			viewings = append(viewings, viewer.watch(250*time.Millisecond))
		}
		camera := w.player("camera", "quic").join("camera")
		camera.host.SetLink(lossy, lossy)
		stop := camera.film()
		time.Sleep(seconds*time.Second + time.Millisecond)
		stop()
		time.Sleep(time.Second)
		var frames, keyframes float64
		for _, v := range viewings {
			frames += float64(v.frames.Load()) / (8 * 30 * seconds)
			keyframes += float64(v.keyframes.Load()) / (8 * seconds)
		}
		if w.Logf("%.2f%% of frames and %.2f%% of keyframes came in time", 100*frames, 100*keyframes); min(frames, keyframes) < 0.98 {
			w.Fail()
		}
	})
}

func TestCongestionDropsWholeFramesAndSparesVoice(t *testing.T) {
	t.Parallel()
	onBuiltInTransports(t, func(w *world, via string) {
		camera, viewer := w.meet(w.player("camera", via), w.player("viewer", via), "camera")
		speaker, listener := w.meet(w.player("speaker", via), viewer.player, "voice")
		viewer.host.SetLink(nearby, slow(1_000_000))
		viewing, recording := viewer.watch(time.Second), listener.record()
		speaker.speak(voiceInterval, 100)
		stop := camera.film()
		time.Sleep(20 * time.Second)
		stop()
		w.wantVoice(recording.take(), "speaker", 980, 400*time.Millisecond)
		time.Sleep(time.Second)
		frames, missed := viewing.frames.Load(), viewing.missed.Load()
		if frames < 150 || missed < 200 || frames+missed < 585 || frames+missed > 600 {
			w.Fatalf("of 600 frames %d came, and %d were known to be missed", frames, missed)
		}
	})
}

func TestSmallFrameDoesNotOvertakeItsKeyframe(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, bob := w.pair("quic", "quic")
		w.must(alice.Broadcast(randomBytes(40_000), pipe.Sequenced))
		w.must(alice.Broadcast([]byte("small"), pipe.Sequenced))
		bob.hears("alice", string(randomBytes(40_000)))
		bob.hears("alice", "small")
	})
}

func TestStatsShowALinkThatIsTooSlow(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, _ := w.pair("quic", "quic")
		if time.Sleep(time.Second); alice.Stats().RTT != 20*time.Millisecond || len(alice.Stats().Drops) > 0 {
			w.Fatalf("an idle link shows %+v", alice.Stats())
		}
		link := slow(500_000)
		link.Loss = 0.01
		alice.host.SetLink(link, nearby)
		alice.film()
		time.Sleep(20 * time.Second)
		if got := alice.Stats(); got.Transport != "quic" || got.QueueDelay < 20*time.Millisecond || got.Loss == 0 ||
			got.Drops["stale"] == 0 {
			w.Fatalf("a full link shows %+v", got)
		}
	})
}
