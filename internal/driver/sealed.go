package driver

import (
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/culvert/culvert/internal/engine/drop"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/link"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/internal/engine/sealed"
	"github.com/culvert/culvert/internal/util/wait"
)

// readErrorPause keeps a socket that reports an error for each ICMP message from spinning.
const readErrorPause = 10 * time.Millisecond

// RunSealed gives a client's connection a sealed path to the relay's address. It returns once the connection has ended,
// and closes the socket.
func (c *Conn) RunSealed(socket net.PacketConn, relay netip.AddrPort, keys frame.PathKeys) {
	var reading sync.WaitGroup
	defer reading.Wait()
	defer socket.Close()

	to, sealer, buf := net.UDPAddrFromAddrPort(relay), sealed.NewSealer(keys, sealed.ToRelay), make([]byte, sealed.MaxSize)
	c.sealed.running.Lock()
	path := c.OpenPath(time.Now(), outbox.Client, &c.sealed)
	c.sealed.transmit, c.sealed.send = path.Transmit, func(batch *link.Batch) {
		for frames := range batch.Packets {
			_, _ = socket.WriteTo(sealer.Seal(buf, frames), to) // the path's pings find out what is lost
		}
	}
	c.sealed.running.Unlock()
	c.sealed.Wake()

	reading.Go(func() { c.readSealed(socket, path, sealed.NewOpener(keys, sealed.ToClient)) })
	<-c.hungUp
}

// readSealed does not look at a datagram's address, as its tag says who sent it.
func (c *Conn) readSealed(socket net.PacketConn, path *link.Path, opener *sealed.Opener) {
	for buf := make([]byte, sealed.MaxSize+1); !wait.IsClosed(c.hungUp); {
		n, _, err := socket.ReadFrom(buf)
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(readErrorPause)
			continue
		}
		if frames, _, dropped := opener.Open(buf[:n]); dropped == sealed.None {
			path.Receive(time.Now(), frames)
			c.AfterSealed()
		} else {
			c.Outbox.Drops.Add(drop.Malformed)
		}
	}
}
