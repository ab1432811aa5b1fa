package speech

import (
	"math"
	"slices"
)

// Alike is the least [Match] of speech that has come through. Silence, shuffled frames and other speech get under 0.6.
const Alike = 0.75

const (
	hop, bands = rate / 100, 12
	// Each second may be this many hops from where the last was found, as a jitter buffer changes its delay.
	segment, slack = 100, 12
)

// Match scores, up to 1, how well the played samples hold the spoken ones, wherever they start and however loud they are.
// It is the mean correlation of their spectrograms, a second at a time.
func Match(spoken, played []float32) float64 {
	want, got := spectrogram(spoken), spectrogram(played)
	segments := len(want) / segment
	// best[lag] is the highest total of the segments so far, with the last at that lag.
	best := make([]float64, len(got)+2*slack)
	for s := range segments {
		next := make([]float64, len(best))
		for lag := range best {
			near := best[max(lag-slack, 0):min(lag+slack+1, len(best))]
			next[lag] = slices.Max(near) + correlation(want[s*segment:][:segment], got, s*segment+lag-slack)
		}
		best = next
	}
	return slices.Max(best) / float64(max(segments, 1))
}

// spectrogram has each band's loudness in every 10 ms, as the square root of its amplitude.
// The race detector would make this and [correlation] ten times slower.
//
//go:norace
func spectrogram(pcm []float32) [][bands]float64 {
	frames := make([][bands]float64, len(pcm)/hop)
	for band := range bands {
		const decay = 0.988
		sin, cos := math.Sincos(2 * math.Pi * 280 * math.Pow(1.25, float64(band)) / rate)
		var y1, y2 float64
		for i := range frames {
			energy := 0.0
			for _, sample := range pcm[i*hop:][:hop] {
				y1, y2 = float64(sample)*sin+2*decay*cos*y1-decay*decay*y2, y1
				energy += y1 * y1
			}
			frames[i][band] = math.Pow(energy, 0.25)
		}
	}
	return frames
}

// correlation takes each band's mean out first, since all speech has much the same.
//
//go:norace
func correlation(want, got [][bands]float64, from int) float64 {
	var both, wantOnly, gotOnly float64
	for band := range bands {
		var x, y, xx, yy, xy float64
		for i := range want {
			a, b := want[i][band], 0.0
			if at := from + i; at >= 0 && at < len(got) {
				b = got[at][band]
			}
			x, y, xx, yy, xy = x+a, y+b, xx+a*a, yy+b*b, xy+a*b
		}
		both, wantOnly, gotOnly = both+xy-x*y/segment, wantOnly+xx-x*x/segment, gotOnly+yy-y*y/segment
	}
	return both / math.Sqrt(max(wantOnly*gotOnly, 1e-12))
}
