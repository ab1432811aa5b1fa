package speech

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestTheMeasureTellsSpeechFromItsRuins(t *testing.T) {
	for seed := range uint64(3) {
		spoken := Synthesise(seed, 3)
		frames := slices.Collect(slices.Chunk(spoken, 960))
		delayed := slices.Concat(make([]float32, 12345), slices.Concat(frames[:60]...), make([]float32, 2000), slices.Concat(frames[60:]...))
		rand.New(rand.NewPCG(seed, 1)).Shuffle(len(frames), func(i, j int) { frames[i], frames[j] = frames[j], frames[i] })
		for name, played := range map[string][]float32{"delayed": delayed, "coded": LoadOgg(t, SaveOgg(t, spoken))} {
			if score := Match(spoken, played); score < Alike {
				t.Errorf("seed %d: %s speech scores %.2f", seed, name, score)
			}
		}
		for name, played := range map[string][]float32{
			"silence": make([]float32, len(spoken)), "shuffled frames": slices.Concat(frames...), "other speech": Synthesise(seed+10, 5), "a third": spoken[:rate],
		} {
			if score := Match(spoken, played); score >= 0.6 {
				t.Errorf("seed %d: %s scores %.2f", seed, name, score)
			}
		}
	}
}
