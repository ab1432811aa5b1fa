package litenet

import (
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/culvert/culvert/internal/net/litenet/wire"
	"github.com/culvert/culvert/internal/net/udp"
	"github.com/culvert/culvert/pipe/transport"
)

// readBuffer is larger than any valid datagram, so that a longer one shows.
const readBuffer = 1536

// gate is where a server's shard and a client's differ. Its methods run on the shard's goroutine.
type gate interface {
	// intercept sees each valid datagram first, with its peer if it has one. It must take those that have none.
	intercept(now time.Time, datagram wire.Packet, p *Peer) (taken bool)
	// forget is told of a connection's end just before its Session is.
	forget(now time.Time, p *Peer)
}

// shard drives the peers whose datagrams arrive at one socket. Each turn reads a batch, delivers it, and then serves
// the peers that were touched or are due, so that all a peer is owed leaves together.
type shard struct {
	env      *environment
	socket   udp.Socket
	gate     gate
	paced    bool
	stopping atomic.Bool

	// Only the shard's goroutine uses these.
	peers       map[netip.AddrPort]*Peer
	deadlines   deadlines
	pacer       pacer
	in, out     []udp.Packet
	packer      packer
	remote      netip.AddrPort // whom the packer's datagrams are for
	local       netip.Addr     // and where from
	beingServed []*Peer

	mu       sync.Mutex
	dirty    []*Peer           // each peer at most once
	errands  []func(time.Time) // at most one for each peer
	sleeping bool
}

func newShard(env *environment, socket udp.Socket, batch int) *shard {
	s := &shard{env: env, socket: socket, peers: map[netip.AddrPort]*Peer{}, in: make([]udp.Packet, batch)}
	for i := range s.in {
		s.in[i].Data = make([]byte, readBuffer)
	}
	s.packer.emit = s.emit
	return s
}

func isSystem(network transport.Network) bool { return network == nil || network == transport.System }

// bind opens up to n sockets on one address.
func bind(network transport.Network, address string, n int) ([]udp.Socket, error) {
	if isSystem(network) {
		return udp.Listen(address, n)
	}
	conn, err := network.ListenPacket(address)
	if err != nil {
		return nil, err
	}
	return []udp.Socket{udp.Wrap(conn)}, nil
}

// run returns after stop, or when the socket fails.
func (s *shard) run() error {
	for busy, n := false, 0; !s.stopping.Load(); {
		var err error
		if n, err = s.read(busy, n); err != nil {
			return err
		}
		now := time.Now()
		s.turn(now, s.in[:n])
		busy = s.paced && s.pacer.busy(now)
	}
	return nil
}

func (s *shard) stop() {
	s.stopping.Store(true)
	s.socket.Wake()
}

// read gets the next batch, in a way that depends on the load and on the size of the previous one.
func (s *shard) read(busy bool, previous int) (int, error) {
	if busy && previous > 0 {
		if previous < len(s.in) {
			time.Sleep(batchPause)
		}
		return s.socket.PollBatch(s.in)
	}
	deadline := s.deadlines.next()
	if reached(time.Now(), deadline) || !s.fallAsleep() {
		return s.socket.PollBatch(s.in)
	}
	n, err := s.socket.ReadBatch(s.in, deadline)
	s.mu.Lock()
	s.sleeping = false
	s.mu.Unlock()
	return n, err
}

func (s *shard) fallAsleep() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sleeping = len(s.dirty) == 0 && len(s.errands) == 0
	return s.sleeping
}

// enlist has p served in this turn or the next.
func (s *shard) enlist(p *Peer) {
	s.mu.Lock()
	s.dirty = append(s.dirty, p)
	s.unlockAndWake()
}

// post has errand run on the shard's goroutine, unless the shard stops first.
func (s *shard) post(errand func(now time.Time)) {
	s.mu.Lock()
	s.errands = append(s.errands, errand)
	s.unlockAndWake()
}

func (s *shard) unlockAndWake() {
	wake := s.sleeping
	s.sleeping = false
	s.mu.Unlock()
	if wake {
		s.socket.Wake()
	}
}

func (s *shard) turn(now time.Time, batch []udp.Packet) {
	for i := range batch {
		s.receive(now, &batch[i])
	}
	s.mu.Lock()
	peers, errands := s.dirty, s.errands
	s.dirty, s.errands = s.beingServed, nil
	s.mu.Unlock()

	for _, errand := range errands {
		errand(now)
	}
	for reached(now, s.deadlines.next()) {
		peers = append(peers, s.deadlines.takeNext())
	}
	for _, p := range peers {
		s.serve(now, p)
	}
	clear(peers)
	s.beingServed = peers[:0]
	s.write()
}

func (s *shard) receive(now time.Time, packet *udp.Packet) {
	datagram := wire.Packet(packet.Data)
	if len(datagram) > wire.MaxDatagram {
		s.env.drops.add(dropOversized)
		return
	}
	if !datagram.Valid() {
		s.env.drops.add(dropMalformed)
		return
	}
	s.remote, s.local = packet.Remote, packet.Local
	p := s.peers[packet.Remote]
	if s.gate.intercept(now, datagram, p) {
		return
	}
	s.pacer.hear(now, p)
	if over := p.receive(now, datagram, &s.packer); over {
		s.serve(now, p) // at once, as the next datagram may want its seat
	}
}

func (s *shard) serve(now time.Time, p *Peer) {
	if !s.aimAt(p) {
		return
	}
	if deadline, over := p.service(now, &s.packer); over {
		s.detach(p)
		s.gate.forget(now, p)
		p.finish(now)
	} else {
		s.deadlines.schedule(p, deadline)
	}
	if len(s.out) >= len(s.in) {
		s.write()
	}
}

// aimAt addresses the packer to p. It returns false if p has ended or moved since it was listed.
func (s *shard) aimAt(p *Peer) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.home != s {
		return false
	}
	s.remote, s.local = p.remote, p.local
	return true
}

// attach makes this shard the home of a peer that has none.
func (s *shard) attach(p *Peer, remote netip.AddrPort, local netip.Addr) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.peers[remote] = p
	p.home, p.remote, p.local, p.dirty, p.moving = s, remote, local, false, false
	p.markDirty()
}

func (s *shard) detach(p *Peer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(s.peers, p.remote)
	s.deadlines.cancel(p)
	p.home = nil
}

// evict ends one of this shard's peers at once. How is (*conn).end or (*conn).hangUp.
func (s *shard) evict(now time.Time, p *Peer, how func(*conn, Reason), reason Reason) {
	p.mu.Lock()
	how(&p.conn, reason)
	p.mu.Unlock()
	s.serve(now, p)
}

// emit queues a datagram. The queue is written once it holds a batch, so it passes that by at most one peer's output.
func (s *shard) emit(datagram []byte) {
	n := len(s.out)
	if n < cap(s.out) {
		s.out = s.out[:n+1] // to reuse the buffer that is there
	} else {
		s.out = append(s.out, udp.Packet{})
	}
	s.out[n] = udp.Packet{Data: append(s.out[n].Data[:0], datagram...), Remote: s.remote, Local: s.local}
}

func (s *shard) write() {
	if failed := s.socket.WriteBatch(s.out); failed > 0 {
		s.env.drops[dropSendFailed].Add(uint64(failed))
	}
	s.out = s.out[:0]
}
