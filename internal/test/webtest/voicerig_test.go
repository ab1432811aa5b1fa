package webtest

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/culvert/culvert/internal/test/speech"
)

// saying gives a browser a microphone that repeats the samples.
func saying(t *testing.T, pcm []float32) chromedp.ExecAllocatorOption {
	return chromedp.Flag("use-file-for-fake-audio-capture", speech.SaveWAV(t, pcm))
}

// withPipe joins as "pipe", and readies startVoice and "noted", options that log what they are told in "log".
func (t *tab) withPipe(dev *server, player string) *tab {
	t.Helper()
	t.withSDK().exec(`Object.assign(globalThis, await import("/voice/index.js"), {pipe: await new Client().join(%s), log: [], noted: {
		onSpeaking: (player, speaking) => log.push(player + (speaking ? " speaks" : " stops")),
		onEvent: (event) => log.push(event.from + " " + event.type),
		onError: (error) => log.push(error.reason),
	}})`, dev.ticket("m", "voice", player))
	return t
}

// tap starts to keep what "voice" plays. It runs on the audio thread, so a busy page costs it nothing.
func (t *tab) tap() {
	t.Helper()
	t.exec(`const {context} = voice.output;
		await context.audioWorklet.addModule(URL.createObjectURL(new Blob([%s], {type: "text/javascript"})));
		globalThis.tap = new AudioWorkletNode(context, "tap", {numberOfOutputs: 0, channelCount: 2, channelCountMode: "explicit"});
		voice.output.connect(tap)`, `registerProcessor("tap", class extends AudioWorkletProcessor {
			kept = [[], []];
			constructor() { super(); this.port.onmessage = () => { this.port.postMessage(this.kept); this.kept = [[], []] } }
			process([input]) { this.kept.forEach((ear, i) => ear.push(input[i]?.slice() ?? new Float32Array(128))); return true }
		})`)
}

// heard returns what has been played to each ear since the tap or the last call.
func (t *tab) heard() (left, right []float32) {
	t.Helper()
	var ears [2][]float32
	for i, data := range eval[[][]byte](t, `tap.port.postMessage(0);
		const {data} = await new Promise((resolve) => tap.port.onmessage = resolve);
		return Promise.all(data.map(async (ear) => new Uint8Array(await new Blob(ear).arrayBuffer()).toBase64()))`) {
		ears[i] = make([]float32, len(data)/4)
		must(t.T, binary.Read(bytes.NewReader(data), binary.LittleEndian, ears[i]))
	}
	return ears[0], ears[1]
}

// ticketFile is for a command that joins the tabs' pipe.
func (s *server) ticketFile(player string) string {
	path := filepath.Join(s.t.TempDir(), "ticket.json")
	text, err := json.Marshal(s.ticket("m", "voice", player))
	must(s.t, err)
	must(s.t, os.WriteFile(path, text, 0o600))
	return path
}

func wantAlike(t *testing.T, what string, spoken, played []float32) {
	t.Helper()
	score := speech.Match(spoken, played)
	if t.Logf("%s scores %.2f", what, score); score < speech.Alike {
		t.Errorf("%s is not what was spoken", what)
	}
}
