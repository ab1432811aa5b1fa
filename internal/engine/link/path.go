package link

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/internal/util/backoff"
	"github.com/culvert/culvert/internal/util/deadline"
)

const (
	// A client sends something this often, which also tells the relay of a new address. While data flows, that and
	// the wait for an answer leave time to be back on the transport within a second.
	pathHeartbeat, idlePathHeartbeat = 250 * time.Millisecond, 2 * time.Second
	// A ping is overdue by pathGrace after its round trip, and is then repeated at pathRetry. The path is down once
	// several have been tried, and the first is pathTimeout late.
	pathGrace, pathRetry, pathTimeout = 50 * time.Millisecond, 100 * time.Millisecond, 400 * time.Millisecond
	pathTries                         = 3
	// A client tries a path that is down less and less often, up to these.
	pathProbe, idlePathProbe = time.Second, 10 * time.Second
	// streamSilence is how long a stream that has been written to may be silent before its client is asked to ping.
	streamSilence = time.Second
)

// Path is a link's sealed path, without the envelope: frames go in and out. It carries one-packet unreliable messages
// while it is up, and has pings and a limit on bytes in flight of its own. A client keeps it alive. A relay has no
// timer for it, and acts when a datagram comes or goes.
type Path struct {
	// What each datagram that leaves needs comes first, so that a relay fetches it from memory together.
	mu          sync.Mutex
	box         *outbox.Outbox
	side        outbox.Side
	up, blocked bool
	woken       bool        // by a tick, and the writer has yet to come
	healthy     atomic.Bool // it is up, and no ping is overdue
	bytesOut    uint64
	pong        frame.Pong      // the answer that we owe, if its ID is not 0
	challenge   frame.Challenge // likewise
	heardAt     time.Time
	sentAt      time.Time
	flight      flight

	link              *Link
	writer            outbox.Waker
	probes            int // pings since it went down
	wokeAt            time.Time
	bytesIn, received uint64     // of all frames, and of Data
	receiving         sync.Mutex // held, before mu, while a datagram is handled
}

// OpenPath gives the link a path, which is down until it has been proved. The writer is woken whenever
// [Path.Transmit] may have something new.
func (l *Link) OpenPath(now time.Time, side outbox.Side, writer outbox.Waker) *Path {
	p := &Path{link: l, box: l.config.Outbox, side: side, writer: writer, flight: newFlight(now)}
	p.flight.lossy = true
	l.path.Store(p)
	return p
}

// AwaitPath returns once the path of a closing link can deliver nothing more.
func (l *Link) AwaitPath() {
	if p := l.path.Load(); p != nil {
		p.receiving.Lock()
		defer p.receiving.Unlock()
	}
}

func (p *Path) isHealthy() bool { return p != nil && p.healthy.Load() }

// Receive handles the frames of an authentic datagram. At a relay it returns the challenge that they answer, if any.
func (p *Path) Receive(now time.Time, frames []byte) (answered frame.Challenge) {
	p.receiving.Lock()
	defer p.receiving.Unlock()
	l, size, data := p.link, len(frames), 0
	l.heard(now)
	for len(frames) > 0 && l.Cause() == nil {
		f, rest, err := frame.Next(frames)
		switch {
		case err != nil:
			err = errNotForDatagram
		case f.Type == frame.TypeData && f.AllowedInDatagram():
			data += len(frames) - len(rest)
			err = l.config.Endpoint.Handle(now, f)
		case f.Type == frame.TypeChallenge && p.side == outbox.Relay:
			answered, err = frame.ParseChallenge(f.Body)
		default:
			err, data = p.handleControl(now, f, data), 0
		}
		if frames = rest; err != nil {
			l.Close(now, err)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.heardAt, p.bytesIn = now, p.bytesIn+uint64(size)
	p.count(now, data)
	return answered
}

// count needs the lock.
func (p *Path) count(now time.Time, dataBytes int) {
	if p.received += uint64(dataBytes); dataBytes > 0 {
		p.link.StayActive(now)
	}
}

// handleControl takes the size of the data before the frame too, since a pong reports it.
func (p *Path) handleControl(now time.Time, f frame.Frame, dataBytes int) (err error) {
	if f.Type == frame.TypeWake && p.side == outbox.Client {
		defer p.link.beatNow() // with the path unlocked
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch p.count(now, dataBytes); {
	case f.Type == frame.TypePing:
		var ping frame.Ping
		if ping, err = frame.ParsePing(f.Body); ping.ID > p.pong.ID {
			p.pong = frame.Pong{ID: ping.ID, ReadAt: now.Sub(p.link.origin), Received: p.received}
			p.writer.Wake()
		}
	case f.Type == frame.TypePong:
		var pong frame.Pong
		if pong, err = frame.ParsePong(f.Body); p.flight.answered(now, pong) { // or else it was overtaken
			p.setUp(now)
		}
	case f.Type == frame.TypeChallenge:
		p.challenge, err = frame.ParseChallenge(f.Body)
		p.writer.Wake()
	case f.Type.Known() && (f.Type != frame.TypeWake || p.side == outbox.Relay):
		err = errNotForDatagram
	}
	return err
}

// Confirm tells a relay's path that its client has answered a challenge, perhaps from a new address.
func (p *Path) Confirm(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.flight.forget()
	p.setUp(now)
}

// Challenge returns a relay's reply to an address that has yet to answer, or nothing if the path is up and the address
// known. A path that is down sends nothing else, so the reply has its pong too.
func (p *Path) Challenge(buf []byte, known bool, challenge func() frame.Challenge) []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	if buf = buf[:0]; known && p.up {
		return buf
	}
	if !p.up {
		buf = p.appendPong(buf)
	}
	return challenge().Append(buf)
}

// setUp and the rest need the lock.
func (p *Path) setUp(now time.Time) {
	if !p.up {
		p.flight.forget()
		p.box.Divert(p.writer)
	}
	if !p.up || p.blocked {
		p.writer.Wake()
	}
	p.up, p.heardAt = true, now
	p.judge(now)
}

// judge takes the path down once it has stopped answering.
func (p *Path) judge(now time.Time) {
	late := p.flight.overdue(now) - p.roundTrip()
	unanswered := late >= pathTimeout && p.flight.marks.Len() >= pathTries
	if p.up && (unanswered || now.Sub(p.heardAt) >= idlePathHeartbeat+p.roundTrip()+2*pathTimeout) {
		p.up, p.probes = false, 0
		p.box.Divert(nil)
	}
	healthy := p.up && late < pathGrace
	if was := p.healthy.Swap(healthy); was && !healthy {
		p.box.Wake() // the stream has the heartbeats again
	}
}

func (p *Path) roundTrip() time.Duration { return max(p.flight.smoothed, p.flight.base) }

// pingAt is when the next ping is due, whether or not there is data for it to go with. The zero time is never.
func (p *Path) pingAt() time.Time {
	f, active := &p.flight, p.link.activeAround(p.sentAt)
	switch {
	case !p.up && p.side == outbox.Relay:
		return time.Time{}
	case f.last.id == 0:
		return f.origin // to learn the round trip before there is a queue
	case !p.up:
		limit := idlePathProbe
		if active {
			limit = pathProbe
		}
		return f.last.at.Add(backoff.Exponential{First: pathRetry, Max: limit}.Step(p.probes))
	case f.marks.Len() > 0:
		return f.last.at.Add(max(pathRetry, f.marks.Front().at.Sub(f.last.at)+p.roundTrip()+pathGrace))
	case p.side == outbox.Relay:
		return time.Time{}
	case f.sent != f.last.sent:
		return f.last.at.Add(pathHeartbeat)
	case active:
		return p.sentAt.Add(pathHeartbeat)
	}
	return p.sentAt.Add(idlePathHeartbeat)
}

func (p *Path) appendPong(b []byte) []byte {
	if p.pong.ID != 0 {
		b, p.pong.ID = p.pong.Append(b), 0
	}
	return b
}

// Transmit refills the batch's datagrams, and reports whether another batch can follow at once.
func (p *Path) Transmit(now time.Time, batch *Batch) (more bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l, f := p.link, &p.flight
	p.judge(now)
	if batch.Datagrams, batch.beat, p.woken = batch.Datagrams[:0], false, false; l.Cause() != nil || !p.up && p.side == outbox.Relay {
		return false
	}
	p.box.TakeDiverted(now, f.budget(now), &batch.Batch)
	hasData := len(batch.Datagrams) > 0
	if f.wrote(now, batch.Taken); hasData {
		l.StayActive(now)
	}
	waits, _ := batch.Left(outbox.Budget{})
	if waits {
		_, more = batch.Left(f.budget(now))
	}
	p.blocked = waits && !more

	frames := p.appendPong(batch.Datagrams)
	if p.challenge != (frame.Challenge{}) {
		frames, p.challenge = p.challenge.Append(frames), frame.Challenge{}
	}
	if p.wantsWake(now) && now.Sub(p.wokeAt) >= streamSilence/2 {
		frames, p.wokeAt = frame.Wake{}.Append(frames), now
	}
	if p.wantsPing(now, hasData) {
		if f.marks.Len() == maxMarks {
			f.marks.Pop()
		}
		id, _ := f.mark(now)
		// A relay answers a new address with no more than it was sent.
		frames = frame.Ping{ID: id, Padded: p.side == outbox.Client && (!p.up || !hasData)}.Append(frames)
		p.probes++
		l.asked(now)
	}
	if batch.Datagrams = frames; len(frames) > 0 {
		p.sentAt, p.bytesOut = now, p.bytesOut+uint64(len(frames))
	}
	return more
}

// wantsPing marks the flow more seldom than a stream does, since each pong is a packet and a wake-up of its own.
func (p *Path) wantsPing(now time.Time, hasData bool) bool {
	f := &p.flight
	if deadline.Reached(now, p.pingAt()) || p.up && p.blocked && f.wantsMark(now, true) {
		return true
	}
	// A ping that goes with data costs no packet. So it goes early, and is repeated more often, or four losses would pass for an outage.
	spacing := pathHeartbeat * 7 / 8
	if !p.healthy.Load() {
		spacing = pathRetry / 3
	}
	return hasData && (now.Sub(f.last.at) >= spacing || int(f.sent.all-f.last.sent.all) >= f.limit(unreliableAllowance)*2/3)
}

// wantsWake reports whether a relay has written to a stream whose client may have moved without knowing it.
func (p *Path) wantsWake(now time.Time) bool {
	l := p.link
	return p.side == outbox.Relay && l.wroteAt.Load() > l.streamHeardAt.Load() && now.Sub(l.timeOf(&l.streamHeardAt)) >= streamSilence
}

// These three are the link's, and take a nil path.

func (p *Path) wakeStream(now time.Time) {
	if p != nil && p.wantsWake(now) {
		p.writer.Wake()
	}
}

func (p *Path) nextTick() time.Time {
	if p == nil || p.side == outbox.Relay {
		return time.Time{}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.woken {
		return time.Time{}
	}
	return p.pingAt()
}

func (p *Path) tick(now time.Time) {
	if p == nil {
		return
	}
	p.wakeStream(now)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.judge(now); deadline.Reached(now, p.pingAt()) || p.blocked {
		p.woken = true
		p.writer.Wake()
	}
}
