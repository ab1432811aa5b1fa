package processtest

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/culvert/culvert/internal/test/speech"
)

func TestWhatIsPlayedIsRecorded(t *testing.T) {
	t.Parallel()
	_, shell := startDev(t)
	ticket := func(player string) string { return save(t, runToken(t, shell, player).ExpectSuccess()) }
	dir, spoken, speaker := t.TempDir(), speech.Synthesise(1, 2), ticket("../con")
	recorder := shell.Start(t, "record", "--ticket", ticket("recorder"), "--dir", dir)
	recorder.Stderr.Await("joined")

	shell.Run(t, "play", "--ticket", speaker, speech.SaveWAV(t, spoken)).ExpectFailure("WAV", "ffmpeg")
	shell.Run(t, "play", "--ticket", speaker, speech.SaveOgg(t, spoken)).ExpectSuccess()
	recorder.Stop()
	path := strings.TrimSpace(recorder.Stdout.String())
	if score := speech.Match(spoken, speech.LoadOgg(t, path)); score < speech.Alike || path != filepath.Join(dir, "_.._con.opus") {
		t.Fatalf("%s scores %.2f", path, score)
	}
}
