package roomsocket

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/culvert/culvert/internal/limit/memory"
	"github.com/culvert/culvert/internal/net/litenet"
	"github.com/culvert/culvert/internal/util/fifo"
	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/relay/blitz"
	"github.com/culvert/culvert/relay/internal/room"
)

const (
	// flushTimeout is how long queued messages may hold up the last one, as on LiteNetLib.
	flushTimeout = 500 * time.Millisecond
	// closeTimeout is how long closing may take.
	closeTimeout = 2 * time.Second
)

// conn is one WebSocket that has given the key.
type conn struct {
	server *Server
	ws     *websocket.Conn
	addr   netip.AddrPort

	wakeReader, wakeWriter, wakeOwner wait.Signal
	ending                            chan struct{} // closed once there is a reason

	admitted, asHost bool // only the reader uses these, as nothing is held before admission

	callMu  sync.Mutex // keeps calls of the session from overlapping; taken before the room's locks
	session *room.Conn // nil once it has been told of the end

	mu          sync.Mutex // taken after the room's locks
	outbox      outbox
	memory      memory.Share
	flight      flight
	pong        []byte // the answer that the peer's latest ping is owed, or nil
	notifyBelow int
	paused      bool
	held        fifo.Queue[[]byte] // reliable messages that came during a pause
	heldPackets int
	readerWaits bool // the reader is waiting for the room, so pongs go unread
	reason      reason
	flushBy     time.Time
	final       []byte
}

func newConn(server *Server, ws *websocket.Conn, remote net.Addr) *conn {
	addr, _ := netip.ParseAddrPort(remote.String()) // a peer's address is numeric
	c := &conn{
		server: server, ws: ws, addr: netip.AddrPortFrom(addr.Addr().Unmap(), addr.Port()),
		wakeReader: wait.NewSignal(), wakeWriter: wait.NewSignal(), wakeOwner: wait.NewSignal(), ending: make(chan struct{}),
		outbox: outbox{drops: &server.drops}, flight: flight{began: time.Now()},
	}
	c.memory = memory.Share{Budget: server.config.Memory, Evict: c.overload}
	return c
}

// serve sees the connection to its end.
func (c *conn) serve(ctx context.Context) {
	defer c.release()
	c.session = c.server.config.Rooms.Accept(time.Now(), c)
	var pumps sync.WaitGroup
	pumps.Go(newReader(c).run)
	pumps.Go((&writer{conn: c}).run)

	why := c.runUntilEnd(ctx)
	giveUp := time.AfterFunc(closeTimeout, func() { hangUp(c.ws) })
	defer giveUp.Stop()
	c.leaveRoom(why)
	pumps.Wait()
	hangUp(c.ws)
}

// release gives back the connection's part of the relay's limits.
func (c *conn) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.memory.SetQueued(0)
	c.server.config.Connections.Remove(c.addr.Addr())
}

// reportQueue needs c.mu.
func (c *conn) reportQueue() (grew bool) {
	return c.memory.SetQueued(litenet.QueueCost(c.outbox.packets))
}

func (c *conn) overload() {
	c.mu.Lock()
	protected := c.memory.Protected()
	c.mu.Unlock()
	if !protected {
		c.end(reasonOverloaded)
	}
}

func (c *conn) runUntilEnd(ctx context.Context) reason {
	for {
		select {
		case <-c.wakeOwner:
			c.deliverHeld()
			c.reportDrained()
		case <-ctx.Done():
			c.end(reasonShutdown)
		case <-c.ending:
			return c.reason // it is set only once
		}
	}
}

func (c *conn) leaveRoom(why reason) {
	// At shutdown no room is to react to the others' going.
	if why != reasonShutdown {
		c.deliverHeld()
	}
	c.callMu.Lock()
	defer c.callMu.Unlock()
	if why != reasonShutdown {
		c.session.Closed(time.Now(), string(why))
	}
	c.session = nil
}

func (c *conn) deliver(channel blitz.Channel, message []byte) {
	c.callMu.Lock()
	defer c.callMu.Unlock()
	if c.session != nil {
		c.session.Handle(time.Now(), channel, message)
	}
}

func (c *conn) reportDrained() {
	c.mu.Lock()
	drained := c.outbox.packets < c.notifyBelow
	if drained {
		c.notifyBelow = 0
	}
	c.mu.Unlock()
	if drained {
		c.callMu.Lock()
		defer c.callMu.Unlock()
		c.session.Drained()
	}
}

func (c *conn) end(why reason) { c.endWith(why, nil) }

// endWith begins to close. The first reason stands.
func (c *conn) endWith(why reason, final []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reason == "" {
		c.reason, c.final, c.flushBy = why, final, time.Now().Add(flushTimeout)
		close(c.ending)
	}
	if why != reasonClosed && why != reasonShutdown {
		c.outbox.discard()
		c.reportQueue()
	}
	c.wakeWriter.Raise()
}
