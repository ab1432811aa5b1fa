// Package driver runs links over real connections. It owns their goroutines and timers, so the engine needs none.
//
// A connection has one goroutine that reads its stream, and another that reads its datagrams if it has any. It borrows
// a third from its [Group] only while it has something to write, and shares that group's timer.
package driver

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/culvert/culvert/internal/engine/drop"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/link"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
)

// A connection waits with a buffer of its own, which fits a voice frame. It borrows a large one while more is coming.
const (
	smallBuffer = 256
	largeBuffer = 2 * frame.MaxBodySize
)

var largeBuffers = sync.Pool{New: func() any { return new([largeBuffer]byte) }}

// Scheduling is how a connection shares the processors with others. The zero value suits a client.
type Scheduling struct {
	// Group is nil for a connection that has one to itself.
	Group *Group
	// Defer, if set, may put off the writing of a one-packet unreliable message. It reports whether it will wake the
	// writer itself.
	Defer func(now time.Time, writer interface{ Wake() }) bool
	// AfterRead, if set, is told the size of each read of the stream, and may make the reader wait.
	AfterRead func(bytes int)
}

// Conn is a link and the transport's connection under it.
type Conn struct {
	*link.Link
	Transport transport.Conn
	Outbox    *outbox.Outbox

	datagrams         transport.DatagramConn // nil if the transport has none
	scheduling        Scheduling
	ownsGroup         bool
	bytesIn, bytesOut atomic.Uint64
	stream, sealed    writer
	timer             timerEntry

	hangUpOnce sync.Once
	hungUp     chan struct{}
	ticking    sync.Mutex
	stopped    bool // set under that lock once Run is over
}

// New returns a connection that does nothing until [Conn.Run]. It fills in the configuration's Datagrams.
func New(conn transport.Conn, config link.Config, scheduling Scheduling) *Conn {
	c := &Conn{Transport: conn, Outbox: config.Outbox, scheduling: scheduling, hungUp: make(chan struct{})}
	if c.ownsGroup = scheduling.Group == nil; c.ownsGroup {
		c.scheduling.Group = NewGroup()
	}
	if reporter, ok := conn.(transport.DropReporter); ok {
		reporter.OnDatagramDrop(func() { c.Outbox.Drops.Add(drop.Backlog) })
	}
	c.datagrams, config.Datagrams = conn.(transport.DatagramConn)
	c.Link = link.New(time.Now(), config)
	c.stream.conn, c.sealed.conn, c.stream.transmit, c.stream.send = c, c, c.Transmit, c.send
	return c
}

// Run serves the connection until it ends, and returns why. When ctx ends, it closes with the given cause.
func (c *Conn) Run(ctx context.Context, whenDone *pipe.Error) *pipe.Error {
	defer context.AfterFunc(ctx, func() { c.End(whenDone) })()
	c.Outbox.SetWriter(c)
	c.scheduling.Group.add(c)
	var readers sync.WaitGroup
	if c.datagrams != nil {
		readers.Go(c.readDatagrams)
	}
	c.readStream()
	<-c.hungUp
	readers.Wait()

	c.Outbox.SetWriter(nil)
	c.scheduling.Group.remove(c)
	c.stream.stop()
	c.sealed.stop()
	c.AwaitPath()
	c.ticking.Lock()
	c.stopped = true
	c.ticking.Unlock()
	if c.ownsGroup {
		c.scheduling.Group.Close()
	}
	return c.Cause()
}

// End closes the connection with a cause, without blocking. It may be called at any time.
func (c *Conn) End(cause *pipe.Error) {
	c.Close(time.Now(), cause)
	c.scheduling.Group.schedule(c)
}

// Bytes counts what has been read and written so far.
func (c *Conn) Bytes() (in, out uint64) {
	in, out = c.SealedBytes()
	return in + c.bytesIn.Load(), out + c.bytesOut.Load()
}

// Loss is that of the sealed path, if that is up, or else of the transport, which knows only its total.
func (c *Conn) Loss() (sealed bool, loss link.Loss) {
	if sealed, loss = c.Sealed(); !sealed {
		total := c.Transport.Info().Loss
		loss = link.Loss{Total: total, Recent: total}
	}
	return sealed, loss
}

// AfterSealed acts on a link that a sealed datagram has made close. It does not block.
func (c *Conn) AfterSealed() {
	if c.Cause() != nil {
		c.scheduling.Group.schedule(c)
	}
}

func (c *Conn) hangUp() {
	c.hangUpOnce.Do(func() {
		_ = c.Transport.Close() // the cause is settled, and nothing is left to do about an error
		close(c.hungUp)
	})
}

// afterReceive acts on a link that has begun to close.
func (c *Conn) afterReceive() {
	if c.Done() {
		c.hangUp()
	} else if c.Cause() != nil {
		c.scheduling.Group.schedule(c)
	}
}

func (c *Conn) readStream() {
	small := make([]byte, smallBuffer)
	for buf, filled := small, 0; ; {
		n, err := c.Transport.Read(buf[filled:])
		filled += n
		c.bytesIn.Add(uint64(n))
		now := time.Now()
		rest, more := c.ReceiveStream(now, buf[:filled])
		if err != nil {
			c.ReadFailed(now, err)
		}
		if c.afterReceive(); err != nil || !more {
			return
		}
		if c.scheduling.AfterRead != nil {
			c.scheduling.AfterRead(n)
		}

		switch {
		case len(buf) == smallBuffer && filled == smallBuffer && len(rest) > 0:
			buf = largeBuffers.Get().(*[largeBuffer]byte)[:]
		case len(buf) == largeBuffer && len(rest) == 0:
			largeBuffers.Put((*[largeBuffer]byte)(buf))
			buf = small
		}
		filled = copy(buf, rest)
	}
}

// readDatagrams leaves a failed transport for readStream to report, as the stream may hold the peer's reason.
func (c *Conn) readDatagrams() {
	for !c.Done() {
		datagram, err := c.datagrams.ReceiveDatagram()
		if err != nil {
			return
		}
		c.bytesIn.Add(uint64(len(datagram)))
		c.ReceiveDatagram(time.Now(), datagram)
		c.afterReceive()
	}
}

// Wake implements [outbox.Writer].
func (c *Conn) Wake() { c.stream.Wake() }

// WakeAt implements [outbox.Writer].
func (c *Conn) WakeAt(at time.Time) { c.scheduling.Group.wakeAt(c, at) }

// WakeSoon implements [outbox.Writer].
func (c *Conn) WakeSoon(now time.Time) {
	if c.scheduling.Defer == nil || !c.scheduling.Defer(now, c) {
		c.Wake()
	}
}

func (c *Conn) send(batch *link.Batch) {
	c.bytesOut.Add(uint64(len(batch.Datagrams) + len(batch.Stream)))
	if err := c.write(batch); err != nil {
		c.WriteFailed(time.Now(), err)
	}
}

func (c *Conn) write(batch *link.Batch) error {
	for datagram := range batch.Packets {
		if err := c.datagrams.SendDatagram(datagram); err != nil {
			return err
		}
	}
	if len(batch.Stream) == 0 {
		return nil
	}
	_, err := c.Transport.Write(batch.Stream)
	return err
}

// tick runs on the group's timer, apart from the writer, which may be waiting for a peer that has stopped reading.
func (c *Conn) tick() {
	c.ticking.Lock()
	defer c.ticking.Unlock()
	if c.stopped {
		return
	}
	if c.Tick(time.Now()); c.Done() {
		c.scheduling.Group.running.Go(c.hangUp) // which may wait for the transport's own goroutines
	} else {
		c.scheduling.Group.schedule(c)
	}
}
