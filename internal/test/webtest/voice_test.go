package webtest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	devtools "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"

	"github.com/culvert/culvert/internal/test/speech"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/sdk"
	"github.com/culvert/culvert/sdk/voice"
)

// The tests that listen are not parallel: a starved browser drops audio.

func TestTheReadmesVoiceChatTalksWithPlayAndRecord(t *testing.T) {
	readme, err := os.ReadFile(filepath.Join(repository, "README.md"))
	must(t, err)
	example := string(regexp.MustCompile("(?s)```js\n(.*?culvert/voice.*?)```").FindSubmatch(readme)[1])
	if lines := strings.Count(example, "\n"); lines > 5 {
		t.Errorf("the example has %d lines", lines)
	}
	said, announced := speech.Synthesise(1, 2), speech.Synthesise(2, 3)
	dev, dir, announcement := startDev(t), t.TempDir(), speech.SaveOgg(t, announced)
	web := newBrowser(t, saying(t, slices.Concat(said, make([]float32, voice.SampleRate/2)))).open(gameSite(t))
	web.exec(`Object.assign(globalThis, {ticket: %s, log: [], highlight: (...change) => log.push(change.join())});
		const imports = {culvert: location + "index.js", "culvert/voice": location + "voice/index.js"};
		document.head.append(Object.assign(document.createElement("script"), {type: "importmap", text: JSON.stringify({imports})}));
		await import(URL.createObjectURL(new Blob([%s, "globalThis.voice = voice"], {type: "text/javascript"})))`,
		dev.ticket("m", "voice", "alice"), example)
	web.tap()

	for _, state := range []string{"idle", "hidden and busy"} {
		if state != "idle" {
			web.hide()
			web.exec(`setInterval(() => { for (const end = performance.now() + 50; performance.now() < end; ); }, 200)`)
		}
		recorder := withSecrets.Start(t, "record", "--ticket", dev.ticketFile("recorder"), "--dir", dir)
		withSecrets.Run(t, "play", "--ticket", dev.ticketFile("bob"), announcement).ExpectSuccess()
		web.await(`["bob,true", "bob,false", "alice,true", "alice,false"].every((change) => log.includes(change))`)
		web.exec("log.length = 0")
		played, _ := web.heard()
		wantAlike(t, "what the "+state+" page played", announced, played)
		web.await(`log.includes("alice,false")`) // by then one whole saying has been recorded
		recorder.Stop()
		recording := filepath.Join(dir, "alice.opus")
		wantAlike(t, "what the "+state+" page sent", said, speech.LoadOgg(t, recording))
		must(t, os.Remove(recording))
	}
}

func (t *tab) hide() {
	t.Helper()
	window, err := chromedp.Call(t.ctx, devtools.GetWindowForTarget, devtools.GetWindowForTargetParams{})
	must(t.T, err)
	_, err = chromedp.Call(t.ctx, devtools.SetWindowBounds,
		devtools.SetWindowBoundsParams{WindowID: window.WindowID, Bounds: &devtools.Bounds{WindowState: devtools.WindowStateMinimized}})
	must(t.T, err)
	t.await("document.hidden")
}

// speak sends a stretch of speech in real time, from a new clock. Before each frame it asks whether to send it.
func (t *tab) speak(p *sdk.Pipe, pcm []float32, sends func(frame int) bool) (left, right []float32) {
	t.Helper()
	packets := speech.Packets(t.T, pcm)
	t.heard()
	began := time.Now()
	for i, packet := range packets {
		frame := voice.Frame{Timestamp: uint32(began.UnixMilli()*48) + uint32(i*960), Start: i == 0, End: i == len(packets)-1, Packet: packet}
		if time.Sleep(time.Until(began.Add(time.Duration(i) * 20 * time.Millisecond))); sends(i) {
			must(t.T, p.Broadcast(frame.Append(nil), pipe.Unreliable))
		}
	}
	time.Sleep(200 * time.Millisecond)
	return t.heard()
}

func loudness(pcm []float32) (sum float64) {
	for _, sample := range pcm {
		sum += float64(sample * sample)
	}
	return math.Sqrt(sum)
}

func TestVoicesAreConcealedPlacedAndKeptApart(t *testing.T) {
	dev := startDev(t)
	web, bob := newBrowser(t).open(gameSite(t)).withPipe(dev, "alice"), dev.join("m", "voice", "bob")
	web.exec("globalThis.voice = await startVoice(pipe, {...noted, microphone: false})")
	web.tap()
	all := func(int) bool { return true }

	tone := make([]float32, voice.SampleRate/2)
	for i := range tone {
		tone[i] = float32(0.3 * math.Sin(float64(i)/30))
	}
	// Silence in place of the lost frames would leave a third of it zeros.
	lossy, _ := web.speak(bob, tone, func(i int) bool { return i%3 != 2 })
	if sounding := len(slices.DeleteFunc(lossy, func(sample float32) bool { return sample == 0 })); sounding < len(tone)*4/5 {
		t.Errorf("%d of %d samples sounded", sounding, len(tone))
	}

	plain, _ := web.speak(bob, tone, all)
	web.exec(`voice.setListener({x: 10, y: 0}); voice.setSpeaker("bob", {volume: 0.5}); voice.setSpeaker("bob", {position: {x: 14, y: 0}, near: 2})`)
	left, right := web.speak(bob, tone, all)
	if share := loudness(right) / loudness(plain); share < 0.17 || share > 0.35 || loudness(left) > loudness(right)/10 {
		t.Errorf("the ears get %.2f and %.2f of %.2f, and not none and a quarter", loudness(left), loudness(right), loudness(plain))
	}
	web.exec(`voice.setSpeaker("bob", {muted: true, position: undefined})`)
	if muted, _ := web.speak(bob, tone[:9600], all); loudness(muted) > 0 {
		t.Error("a muted speaker was heard")
	}

	// At no volume the garbage is decoded all the same, and any harm that it does bob shows.
	web.exec(`voice.setSpeaker("bob", {muted: false}); voice.setSpeaker("broken", {volume: 0})`)
	broken, random, spoken := dev.join("m", "voice", "broken"), rand.NewChaCha8([32]byte{}), speech.Synthesise(3, 2)
	played, _ := web.speak(bob, spoken, func(i int) bool {
		for n := range 10 {
			garbage := make([]byte, []int{3, 8, 41, 41, 60, 60, 60, 60, 60, 1001}[n])
			_, _ = random.Read(garbage)
			if garbage[0] = 0xa0; n < 8 { // the others have wild timestamps
				garbage = voice.Frame{Timestamp: uint32(i*960 + n*120), Packet: garbage[1:]}.Append(nil)
			}
			must(t, broken.Broadcast(garbage, pipe.Unreliable))
		}
		return true
	})
	wantAlike(t, "speech beside garbage", spoken, played)
	web.await(`["broken joined", "broken speaks", "broken message"].every((entry) => log.includes(entry)) && !log.includes("audio_failed")`)

	web.exec("await voice.close()")
	must(t, bob.Broadcast([]byte("still here"), pipe.Reliable))
	web.want("still here", `for await (const e of pipe) if (e.delivery == "reliable") return text(e.data)`)
}

func TestPushToTalkMarksItsSpeechAndAMicrophoneCanBeLost(t *testing.T) {
	dev := startDev(t)
	web, bob := newBrowser(t).open(gameSite(t)).withPipe(dev, "alice"), dev.join("m", "voice", "bob")
	web.exec(`const {mediaDevices} = navigator, open = mediaDevices.getUserMedia.bind(mediaDevices);
		mediaDevices.getUserMedia = async (wanted) => { const stream = await open(wanted); [globalThis.track] = stream.getTracks(); return stream };
		const devices = await mediaDevices.enumerateDevices(), last = (kind) => devices.findLast((device) => device.kind == kind).deviceId;
		globalThis.chosen = {microphone: last("audioinput"), output: last("audiooutput")};
		globalThis.voice = await startVoice(pipe, {...noted, ...chosen, transmit: "never"})`)
	web.want("[true true true]", `const {deviceId, echoCancellation} = track.getSettings();
		return [deviceId == chosen.microphone, voice.output.context.sinkId == chosen.output, echoCancellation]`)
	web.want("[no_microphone no_output live]", `return [await failure(voice.setMicrophone("none")), await failure(voice.setOutput("none")), track.readyState]`)

	for _, ending := range []string{`voice.transmit = "never"`, `track.dispatchEvent(new Event("ended"))`} {
		web.exec(`voice.transmit = "always"`)
		for i := 0; ; i++ {
			frame, err := voice.Parse(next(t, bob, sdk.EventMessage).Data)
			if must(t, err); frame.Start != (i == 0) || frame.End && i < 5 || voice.Samples(frame.Packet) != 960 || i > 500 {
				t.Fatalf("frame %d is %+v", i, frame)
			} else if i == 5 {
				web.exec(ending)
			} else if frame.End {
				break
			}
		}
	}
	web.want("[bob joined alice speaks alice stops alice speaks microphone_lost alice stops]", "return log")
	web.want("ended", "await voice.setMicrophone(true); await pipe.leave(); await new Promise((r) => setTimeout(r)); return track.readyState")
}

func TestVoiceNamesTheCureForWhatItLacks(t *testing.T) {
	t.Parallel()
	dev, site := startDev(t), gameSite(t)
	b := newBrowser(t, chromedp.Flag("use-fake-ui-for-media-stream", "deny"), chromedp.Flag("autoplay-policy", "document-user-activation-required"))
	web := b.open(site).withPipe(dev, "alice")
	fails := func(reason, cure string) {
		t.Helper()
		got := eval[string](web, "return startVoice(pipe).then(() => 'nothing', (error) => `${error.name} ${error.message}`)")
		if !strings.HasPrefix(got, fmt.Sprintf("CulvertError %s:", reason)) || !strings.Contains(got, cure) {
			t.Errorf("got %q, want %s and %q", got, reason, cure)
		}
	}
	fails("microphone_denied", "allow it")

	web.exec("globalThis.voice = await startVoice(pipe, {...noted, microphone: false})")
	web.await(`log.includes("autoplay_blocked")`)
	web.do(chromedp.KeyEvent("a"))
	web.await(`voice.output.context.state == "running"`)

	web.exec(`AudioWorklet.prototype.addModule = () => Promise.reject(new DOMException("", "AbortError"))`) // as under a policy
	fails("script_blocked", "blob:")
	web.exec("delete globalThis.AudioDecoder")
	fails("opus_unsupported", "use a current")
}
