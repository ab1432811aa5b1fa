package csharptest

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/internal/test/speech"
	"github.com/culvert/culvert/internal/test/testneed"
	"github.com/culvert/culvert/sdk/voice"
)

func saveSamples(t *testing.T, pcm []float32) string {
	t.Helper()
	data, _ := binary.Append(nil, binary.NativeEndian, pcm) // it takes any slice of numbers
	return save(t, string(data))
}

func loadSamples(t *testing.T, path string) []float32 {
	t.Helper()
	data, err := os.ReadFile(path)
	pcm := make([]float32, len(data)/4)
	if _, decodeErr := binary.Decode(data, binary.NativeEndian, pcm); err != nil || decodeErr != nil {
		t.Fatal(err, decodeErr)
	}
	return pcm
}

func expectAlike(t *testing.T, what string, spoken, played []float32) {
	t.Helper()
	score := speech.Match(spoken, played)
	if t.Logf("%s scores %.2f", what, score); score < speech.Alike {
		t.Fail()
	}
}

func needLibopus(t *testing.T) { testneed.Program(t, "opusinfo") } // which depends on it

func TestVoiceIsRepairedAndSurvivesGarbage(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, p platform) {
		needLibopus(t)
		spoken, heard := speech.Synthesise(1, 4), saveSamples(t, nil)
		t.Log(p.startTest(t, e2e.Shell{}, "Voices.ThroughLossAndGarbage", saveSamples(t, spoken), heard).ExpectSuccess())
		expectAlike(t, "speech with a tenth lost", spoken, loadSamples(t, heard))
	})
}

func TestVoiceGoesToGo(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, p platform) {
		needLibopus(t)
		_, shell := startDev(t)
		recorder := shell.Start(t, "record", "--ticket", save(t, ticket(t, shell, "m", "recorder")), "--dir", t.TempDir())
		recorder.Stderr.Await("joined")
		spoken := speech.Synthesise(2, 3)
		player := p.startTest(t, shell, "Voices.Chat", ticket(t, shell, "m", "alice"), saveSamples(t, spoken), saveSamples(t, nil))
		player.Stdout.Await("spoken")
		player.EndInput()
		player.ExpectSuccess()
		recorder.Stop()
		expectAlike(t, "the recording", spoken, speech.LoadOgg(t, strings.TrimSpace(recorder.Stdout.String())))
	})
}

const speakingPage = `import { Client } from "%s/index.ts";
import { startVoice } from "%[1]s/voice/index.ts";
let stops = 0;
new Client().join(%s)
	.then((pipe) => startVoice(pipe, {onSpeaking: (_, speaking) => speaking || console.log("stop " + ++stops)}))
	.catch(console.error);`

// Not parallel: a starved browser drops audio.
func TestVoiceComesFromABrowser(t *testing.T) {
	needLibopus(t)
	platforms[0].need(t)
	_, shell := startDev(t)
	said, heard := speech.Synthesise(1, 2), saveSamples(t, nil)
	player := platforms[0].startTest(t, shell, "Voices.Chat", ticket(t, shell, "m", "alice"), saveSamples(t, nil), heard)
	player.Stdout.Await("joined")
	microphone := speech.SaveWAV(t, slices.Concat(said, make([]float32, voice.SampleRate))) // which repeats
	browser := startPage(t, shell, fmt.Sprintf(speakingPage, filepath.Join(sdkFolder, "js/src"), ticket(t, shell, "m", "web")),
		"--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream", "--use-file-for-fake-audio-capture="+microphone,
		"--autoplay-policy=no-user-gesture-required")
	browser.Stderr.Await("stop 2") // the first saying may have begun before the page did
	browser.Stop()
	player.EndInput()
	player.ExpectSuccess()
	expectAlike(t, "what C# played", said, loadSamples(t, heard))
}

func TestAMissingLibopusIsNamed(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, p platform) {
		if runtime.GOOS != "linux" {
			testneed.Missing(t, "Linux")
		}
		dir := t.TempDir() // the loader stops at these empty files
		for _, name := range []string{"libopus.so", "libopus.so.0"} {
			if err := os.WriteFile(filepath.Join(dir, name), nil, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		p.startTest(t, e2e.Shell{}.With("LD_LIBRARY_PATH="+dir), "Voices.WithoutLibopus").ExpectSuccess()
	})
}
