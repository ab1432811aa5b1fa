// Package speech makes speech for tests, and judges whether what was played matches it. Samples are mono at 48 kHz.
package speech

import (
	"math"
	"math/rand/v2"
)

const rate = 48000

// The first three formants of some vowels, in hertz.
var vowels = [][3]float64{{280, 2250, 2900}, {400, 1900, 2550}, {730, 1100, 2450}, {570, 850, 2400}, {320, 900, 2250}, {660, 1700, 2400}}

// Synthesise returns nonsense syllables from a formant synthesiser. The seed chooses them, and no pause lasts 100 ms.
func Synthesise(seed uint64, seconds float64) []float32 {
	random := rand.New(rand.NewPCG(seed, 0))
	pcm := make([]float32, 0, int(seconds*rate))
	for len(pcm) < cap(pcm) {
		for range random.IntN(rate / 25) { // a consonant
			pcm = appendWithin(pcm, 0.03*random.NormFloat64())
		}
		from, to := vowels[random.IntN(len(vowels))], vowels[random.IntN(len(vowels))]
		length, pitch, loudness := rate/10+random.IntN(rate/6), 100+80*random.Float64(), 0.4+0.6*random.Float64()
		var phase float64
		var ringing [3][2]float64
		for i := range length {
			along := float64(i) / float64(length)
			phase += pitch * (1.1 - 0.2*along) / rate
			pulse, sample := math.Floor(phase), 0.0
			phase -= pulse
			for f := range ringing {
				const decay = 0.994
				angle := 2 * math.Pi * (from[f] + (to[f]-from[f])*along) / rate
				next := pulse*math.Sin(angle) + 2*decay*math.Cos(angle)*ringing[f][0] - decay*decay*ringing[f][1]
				ringing[f], sample = [2]float64{next, ringing[f][0]}, sample+next/float64(1+f)
			}
			pcm = appendWithin(pcm, 0.3*loudness*sample*math.Sqrt(math.Sin(math.Pi*along)))
		}
		for range random.IntN(rate / 16) {
			pcm = appendWithin(pcm, 0)
		}
	}
	return pcm
}

func appendWithin(pcm []float32, sample float64) []float32 {
	if len(pcm) == cap(pcm) {
		return pcm
	}
	return append(pcm, float32(sample))
}
