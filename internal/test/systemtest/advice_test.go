package systemtest

import (
	"testing"
	"time"

	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/sdk/voice"
)

func TestASpeakerIsAdvisedByItsOwnLink(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, _ := w.pair("", "")
		defer alice.speak(20*time.Millisecond, 100)()
		adviceOn := func(uplink simnet.Link) (bitrate, repair int) {
			alice.host.SetLink(uplink, nearby)
			time.Sleep(4 * time.Second)
			return voice.Advise(alice.Stats())
		}
		clean, cleanRepair := adviceOn(nearby)
		if _, repair := adviceOn(simnet.Link{Delay: nearby.Delay, Loss: 0.2}); repair <= cleanRepair {
			w.Errorf("repair is for %d%% on a lossy link, and %d%% on a clean one", repair, cleanRepair)
		}
		if bitrate, _ := adviceOn(simnet.Link{Delay: nearby.Delay, BitsPerSecond: 56_000, Buffer: 150 * time.Millisecond}); bitrate >= clean {
			w.Errorf("the bitrate is %d on a full link, and %d on a clean one", bitrate, clean)
		}
		if bitrate, repair := adviceOn(nearby); bitrate != clean || repair != cleanRepair {
			w.Errorf("%d and %d%% once the link is clean again, want %d and %d%%", bitrate, repair, clean, cleanRepair)
		}
	})
}
