package simnet

import (
	"cmp"
	"math/rand/v2"
	"time"
)

// Link describes one direction of a host's connection to the network. The zero value is a perfect link.
type Link struct {
	// Each packet takes Delay, plus a random time up to Jitter, which reorders UDP.
	Delay, Jitter time.Duration
	// Loss and Duplicate are chances from 0 to 1. TCP turns loss into delay, and hides duplicates.
	Loss, Duplicate float64
	// BitsPerSecond is the rate that TCP and UDP share, counting IP and transport headers. Zero is unlimited.
	BitsPerSecond int
	// Buffer is the longest wait for that rate, beyond which packets are dropped. Zero means 100 ms.
	Buffer time.Duration
	// MaxPayload drops larger UDP payloads. Zero is unlimited.
	MaxPayload int
	DropUDP    bool
	// Down silently drops everything. TCP never times out: it resumes when the link is back.
	Down bool
}

const (
	defaultBuffer = 100 * time.Millisecond
	udpOverhead   = 28
	tcpOverhead   = 52
)

type packetKind int

const (
	udpDatagram packetKind = iota
	tcpSegment
	// A tcpSignal is an acknowledgement, window update or reset. It waits in queues but takes no room, and only a
	// link that is down loses it. That spares the model TCP's timers.
	tcpSignal
)

type packet struct {
	kind     packetKind
	size     int   // of the payload
	from, to *Host // to is nil when nobody has the address
	arrive   func()
	dropped  func() // may be nil
}

// wire is a [Link] and its state.
type wire struct {
	Link
	random    *rand.Rand
	busyUntil time.Duration
}

func (w *wire) chance(p float64) bool { return p > 0 && w.random.Float64() < p }

func (w *wire) jitter() time.Duration {
	if w.Jitter <= 0 {
		return 0
	}
	return time.Duration(w.random.Int64N(int64(w.Jitter)))
}

// admit puts a packet in the queue and says how long it will take to cross, or reports that it is dropped.
func (w *wire) admit(now time.Duration, p *packet) (time.Duration, bool) {
	if w.BitsPerSecond == 0 {
		w.busyUntil = 0
	}
	wait := max(w.busyUntil-now, 0)
	overhead := tcpOverhead
	switch {
	case w.Down:
		return 0, false
	case p.kind == tcpSignal:
		return wait + w.Delay, true
	case p.kind == udpDatagram:
		if w.DropUDP || w.MaxPayload > 0 && p.size > w.MaxPayload {
			return 0, false
		}
		overhead = udpOverhead
	}
	if wait > cmp.Or(w.Buffer, defaultBuffer) || w.chance(w.Loss) {
		return 0, false
	}
	if w.BitsPerSecond > 0 {
		wait += time.Duration(p.size+overhead) * 8 * time.Second / time.Duration(w.BitsPerSecond)
		w.busyUntil = now + wait
	}
	return wait + w.Delay + w.jitter(), true
}

// send calls p's arrive or dropped later, never before it returns.
func (n *Network) send(p *packet) {
	if p.kind != tcpSignal {
		p.from.stats.PacketsSent++
		p.from.stats.BytesSent += p.size
	}
	arrive := func() {
		if p.kind != tcpSignal {
			p.to.stats.PacketsReceived++
			p.to.stats.BytesReceived += p.size
		}
		p.arrive()
	}
	if p.from == p.to {
		n.after(0, arrive)
		return
	}
	n.cross(&p.from.up, p, func() {
		if detour := n.detours[[2]*Host{p.from, p.to}]; detour > 0 {
			n.after(detour, func() { n.cross(&p.to.down, p, arrive) })
		} else if p.to != nil {
			n.cross(&p.to.down, p, arrive)
		}
	})
}

func (n *Network) cross(w *wire, p *packet, then func()) {
	delay, ok := w.admit(n.now(), p)
	switch {
	case ok:
		n.after(delay, then)
		if p.kind == udpDatagram && w.chance(w.Duplicate) {
			n.after(delay+w.jitter(), then)
		}
	case p.dropped == nil:
	case w.Down:
		// Retrying on a timer would keep the fake clock running for ever, and hide a deadlocked test.
		n.stalled = append(n.stalled, p.dropped)
	default:
		n.after(0, p.dropped)
	}
}

// signal delivers a tcpSignal, however long that takes.
func (n *Network) signal(from, to *Host, arrive func()) {
	p := &packet{kind: tcpSignal, from: from, to: to, arrive: arrive}
	p.dropped = func() { n.after(minRetransmitTimeout, func() { n.send(p) }) }
	n.send(p)
}
