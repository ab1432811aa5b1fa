package sealedport

import (
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/culvert/culvert/internal/driver"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/link"
	"github.com/culvert/culvert/internal/engine/sealed"
	"github.com/culvert/culvert/internal/net/shard"
	"github.com/culvert/culvert/internal/net/udp"
)

// path is one connection's sealed path. Its shard's goroutine alone uses it, but for Wake.
type path struct {
	*link.Path
	shard  *portShard
	conn   *driver.Conn
	dirty  atomic.Bool
	sealer sealed.Sealer

	// The last address to answer a challenge, and the relay's own address that it dialled.
	remote netip.AddrPort
	local  netip.Addr

	id     frame.PathID
	opener sealed.Opener
	entry  shard.Entry[*path]
}

// Wake implements [outbox.Waker].
func (p *path) Wake() {
	if !p.dirty.Swap(true) {
		p.shard.loop.MarkDirty(p)
	}
}

// receive answers nothing that is not authentic and fresh.
func (s *portShard) receive(now time.Time, packet *udp.Packet) {
	id, wellFormed := sealed.PathOf(packet.Data, sealed.ToRelay)
	p := s.paths[id]
	if !wellFormed {
		s.drops.Add(sealed.Malformed)
		return
	} else if p == nil {
		s.drops.Add(sealed.UnknownPath)
		return
	}
	frames, newest, dropped := p.opener.Open(packet.Data)
	if dropped != sealed.None {
		s.drops.Add(dropped)
		return
	}
	s.loop.Heard(now, &p.entry)
	answered := p.Receive(now, frames)
	p.conn.AfterSealed()
	if newest {
		s.checkAddress(now, p, packet, answered, len(frames))
	}
}

// checkAddress moves a path only to an address that has shown that it receives. Anyone can race a copy of a real
// datagram in from elsewhere, so until then that address gets a challenge, and no more bytes than it sent.
func (s *portShard) checkAddress(now time.Time, p *path, packet *udp.Packet, answered frame.Challenge, received int) {
	challenge := func() frame.Challenge { return s.challengeFor(p.id, packet.Remote) }
	if answered != (frame.Challenge{}) && answered == challenge() {
		p.remote, p.local = packet.Remote, packet.Local
		p.Confirm(now)
		return
	}
	s.reply = p.Challenge(s.reply, packet.Remote == p.remote, challenge)
	if len(s.reply) > 0 && len(s.reply) <= received {
		s.loop.Send(p.sealer.Seal(s.out, s.reply), packet.Remote, packet.Local)
	}
}

// challengeFor needs no state, so copies from many addresses cannot crowd the real one out.
func (s *portShard) challengeFor(id frame.PathID, remote netip.AddrPort) frame.Challenge {
	s.challenges.Reset()
	s.challenges.Write(remote.AppendTo(append(s.out[:0], id[:]...)))
	return frame.Challenge(s.challenges.Sum(s.out[:0]))
}

func (s *portShard) serve(now time.Time, p *path) {
	p.dirty.Store(false)
	for more := true; more; {
		more = p.Transmit(now, &s.batch)
		for frames := range s.batch.Packets {
			s.loop.Send(p.sealer.Seal(s.out, frames), p.remote, p.local)
		}
	}
}
