package sdk

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/culvert/culvert/internal/driver"
	"github.com/culvert/culvert/internal/engine/drop"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/link"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
)

const (
	// A cut is noticed after five or six heartbeats are missed, which leaves time to be back on the relay within a second.
	directHeartbeat = 100 * time.Millisecond
	directTimeout   = 600 * time.Millisecond
	directTick      = 50 * time.Millisecond
	// relaySilenceLimit is how long a kick or a mute could go unheard.
	relaySilenceLimit = 10 * time.Second

	reportInterval = time.Second
	// A new path is measured for trialTime before it is used, and has until slowerLimit to prove itself.
	trialTime = 250 * time.Millisecond
	// slowerLimit is also how long a path in use may be clearly slower than the relay.
	slowerLimit = 3 * time.Second
	// Round trips within noise of each other are equal. Clearly slower is by a quarter and clearMargin.
	noise       = time.Millisecond
	clearMargin = 10 * time.Millisecond
)

var errRelaySilent = pipe.ErrPathWithdrawn.Errorf("the relay has been silent for %v", relaySilenceLimit)

// directLink is one direct connection. Its frames are those that a relay would deliver.
type directLink struct {
	*driver.Conn
	path    *directPath
	streams *streamTable
	began   time.Time
	inUse   atomic.Bool
	cause   chan *pipe.Error

	greeted     bool         // the stream's reader alone uses it
	otherRTT    atomic.Int64 // the other player's to the relay; 0 until it says
	reportedAt  time.Time    // Tick alone uses these
	lastFitting time.Time
}

func newDirectLink(path *directPath, conn transport.Conn) *directLink {
	box, now := outbox.New(outbox.Relay), time.Now()
	l := &directLink{path: path, streams: newStreamTable(box, PathDirect, path.leads), began: now, lastFitting: now}
	l.cause = make(chan *pipe.Error, 1)
	l.Conn = driver.New(conn, link.Config{
		Endpoint: l, Outbox: box, Heartbeat: directHeartbeat, BeatInDatagrams: true,
		// A closing link lingers for its peer, and traffic must not wait for that.
		Closing: func(cause *pipe.Error) { l.cause <- cause },
	}, driver.Scheduling{})
	return l
}

// serve returns why the connection has ended.
func (l *directLink) serve(ctx context.Context) *pipe.Error {
	outbox.Control(l.Outbox, frame.Hello{MinVersion: frame.MinVersion, MaxVersion: frame.Version})
	l.path.link.Store(l)
	l.path.announce(time.Now(), nil)
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { l.fallBack(directCause(<-l.cause)) })
	return directCause(l.Run(ctx, errWithdrawn))
}

// directCause keeps another player from passing its word off as the relay's.
func directCause(cause *pipe.Error) *pipe.Error {
	switch reason := cause.Reason; {
	case !cause.Remote, reason == pipe.ErrPathSlower, reason == pipe.ErrPathWithdrawn, reason == pipe.ErrTimeout:
		return cause
	}
	return &pipe.Error{Reason: pipe.ErrConnectionLost, Message: "the other player closed the direct path", Remote: true}
}

// fallBack moves the pipes first, so that a stream that is opened in place of a broken one takes the relay.
func (l *directLink) fallBack(cause *pipe.Error) {
	now := time.Now()
	l.path.lastCause.Store(cause)
	l.path.link.Store(nil)
	l.path.announce(now, cause)
	l.streams.close(now, &pipe.Error{
		Reason: pipe.ErrConnectionLost, Message: "the direct path has ended (" + cause.Error() + "): open the stream again",
		Temporary: true,
	})
}

// Tick implements [link.Endpoint].
func (l *directLink) Tick(now time.Time) (time.Time, error) {
	l.path.conn.live.Load().StayActive(now) // the relay's round trip must stay fresh, to compare with
	switch {
	// Silence does not depend on the round trip. If only the way out is cut, the other end hears silence and says so.
	case l.inUse.Load() && l.Silence(now) >= directTimeout, l.Unanswered(now) >= answerTimeout:
		return now, pipe.ErrTimeout.Errorf("the direct path has stopped answering")
	case l.path.conn.silence() >= relaySilenceLimit:
		return now, errRelaySilent
	case l.path.leads:
		return now.Add(directTick), l.judge(now)
	case now.Sub(l.reportedAt) >= reportInterval:
		l.reportedAt = now
		outbox.Control(l.Outbox, frame.PathReport{RelayRTT: l.relayRTT()})
	}
	return now.Add(directTick), nil
}

// relayRTT follows a rise at once. A queue on this player's own link slows both paths, and must not count against
// the direct one, which is measured more often.
func (l *directLink) relayRTT() time.Duration {
	relay := l.path.conn.live.Load()
	return max(relay.RTT(), relay.LatestRTT(), time.Microsecond)
}

// judge is the leader's comparison of the two paths.
func (l *directLink) judge(now time.Time) error {
	direct, other := l.RTT(), time.Duration(l.otherRTT.Load())
	relayed := l.relayRTT() + other
	switch {
	case direct == 0 || other == 0 || now.Sub(l.began) < trialTime:
	case l.inUse.Load():
		if direct <= relayed+relayed/4+clearMargin {
			l.lastFitting = now
		}
	case direct <= relayed+noise:
		l.lastFitting = now
		outbox.Control(l.Outbox, frame.PathReport{RelayRTT: l.relayRTT(), InUse: true})
		l.use(now)
	}
	if now.Sub(l.lastFitting) >= slowerLimit {
		return pipe.ErrPathSlower.Errorf("the round trip is %v directly, and %v through the relay",
			direct.Round(100*time.Microsecond), relayed.Round(100*time.Microsecond))
	}
	return nil
}

func (l *directLink) use(now time.Time) {
	if !l.inUse.Swap(true) {
		l.path.lastCause.Store(nil)
		l.path.announce(now, nil)
	}
}

// Handle implements [link.Endpoint].
func (l *directLink) Handle(now time.Time, f frame.Frame) error {
	switch {
	case f.Type == frame.TypeData:
		return l.handleData(now, f.Body)
	case !l.greeted:
		return l.handleHello(f)
	case f.Type == frame.TypePathReport:
		return l.handleReport(now, f.Body)
	case f.Type == frame.TypeStreamOpen:
		return l.handleStreamOpen(f.Body)
	case f.Type.OfStream():
		return l.streams.handle(now, f)
	case f.Type.Known():
		return pipe.ErrProtocol.Errorf("frame %#02x has no place on a direct path", byte(f.Type))
	}
	return nil
}

func (l *directLink) handleHello(f frame.Frame) error {
	hello, err := frame.ParseHello(f.Body)
	switch {
	case f.Type != frame.TypeHello || err != nil:
		return pipe.ErrProtocol.Errorf("the first frame must be Hello")
	case hello.MinVersion > frame.Version || hello.MaxVersion < frame.MinVersion:
		return pipe.ErrUnsupportedVersion.Errorf("the two players share no protocol version")
	}
	l.greeted = true
	return nil
}

func (l *directLink) handleReport(now time.Time, body []byte) error {
	report, err := frame.ParsePathReport(body)
	if err != nil {
		return err
	}
	l.otherRTT.Store(int64(report.RelayRTT))
	if report.InUse && !l.path.leads {
		l.use(now)
	}
	return nil
}

func (l *directLink) handleData(now time.Time, body []byte) error {
	data, err := frame.ParseData(body)
	switch {
	case err != nil:
		return err
	case data.Delivery == pipe.Reliable || len(data.Route) == 0:
		return pipe.ErrProtocol.Errorf("Data on a direct path must name its sender, and may not be reliable")
	}
	ch := l.path.conn.lockChannel(data.Channel)
	if ch == nil {
		l.Outbox.Drops.Add(drop.PipeClosed)
		return nil
	}
	defer ch.pipe.mu.Unlock()
	ch.onDirectData(now, l, data)
	return nil
}

func (l *directLink) handleStreamOpen(body []byte) error {
	open, err := frame.ParseStreamOpen(body)
	if err != nil {
		return err
	}
	ch := l.path.conn.lockChannel(open.Channel)
	if ch == nil {
		l.streams.refuse(open, errOtherLeft)
		return nil
	}
	defer ch.pipe.mu.Unlock()
	ch.onDirectStreamOpen(l, open)
	return nil
}
