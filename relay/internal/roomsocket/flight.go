package roomsocket

import (
	"encoding/binary"
	"math"
	"time"
)

const (
	// maxWait is how long unreliable data may wait beyond a round trip: once in the outbox, and once in the network.
	maxWait = 150 * time.Millisecond
	// minWindow is three full packets.
	minWindow = 4 << 10
	pingSize  = 16
)

// flight tracks what has been written and not yet read by the peer. TCP drops nothing, so unreliable data is kept
// from being late only by not writing it while more is on its way than the link has lately carried.
//
// Pongs are the acknowledgements, as a browser sends them unasked. A ping holds its time and the count of bytes
// before it, so none need be remembered. A peer that lies in its pongs delays only itself.
type flight struct {
	began                  time.Time
	written, pinged, acked uint64
	pingedAt               time.Time // zero asks for a ping at once
	roundTrip              time.Duration
	recent                 float64 // the bytes acknowledged, fading with a time constant of maxAge
	recentAt               time.Time
}

// maxAge is the shortest round trip, and maxWait.
func (f *flight) maxAge() time.Duration { return f.roundTrip + maxWait }

func (f *flight) carried(now time.Time) float64 {
	return f.recent * math.Exp(-float64(now.Sub(f.recentAt))/float64(f.maxAge()))
}

func (f *flight) window(now time.Time) uint64 { return max(uint64(f.carried(now)), minWindow) }

func (f *flight) hasRoom(now time.Time) bool { return f.written-f.acked < f.window(now) }

// ping returns nil unless one is due.
func (f *flight) ping(now time.Time, interval time.Duration) []byte {
	if now.Sub(f.pingedAt) < interval && f.written-f.pinged < f.window(now)/4 {
		return nil
	}
	f.pinged, f.pingedAt = f.written, now
	ping := binary.LittleEndian.AppendUint64(make([]byte, 0, pingSize), f.written)
	return binary.LittleEndian.AppendUint64(ping, uint64(now.Sub(f.began)))
}

// pong returns when its ping was sent, or the zero time if it answers none.
func (f *flight) pong(now time.Time, pong []byte) (sent time.Time) {
	if len(pong) != pingSize {
		return time.Time{}
	}
	count, age := binary.LittleEndian.Uint64(pong), binary.LittleEndian.Uint64(pong[8:])
	if count < f.acked || count > f.written || age > uint64(now.Sub(f.began)) {
		return time.Time{}
	}
	sent = f.began.Add(time.Duration(age))
	if sample := now.Sub(sent); f.recentAt.IsZero() || sample < f.roundTrip {
		f.roundTrip = sample
	}
	f.recent, f.recentAt, f.acked = f.carried(now)+float64(count-f.acked), now, count
	return sent
}
