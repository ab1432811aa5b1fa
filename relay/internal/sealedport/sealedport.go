// Package sealedport is a relay's end of every sealed path. The paths share QUIC's UDP port, and are served by one
// shard for each core. A path id's first byte chooses its shard, and all the players of a match get the same one. So a
// frame is read, forwarded and written by one goroutine, which wakes no other and takes no relay-wide lock.
package sealedport

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"hash"
	"hash/maphash"
	"net"
	"net/netip"
	"runtime"
	"time"

	"github.com/culvert/culvert/internal/driver"

	"golang.org/x/sync/errgroup"

	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/engine/link"
	"github.com/culvert/culvert/internal/engine/outbox"
	"github.com/culvert/culvert/internal/engine/sealed"
	"github.com/culvert/culvert/internal/net/shard"
	"github.com/culvert/culvert/internal/net/udp"
	"github.com/culvert/culvert/internal/util/counter"
)

const (
	maxShards = 16
	batchSize = 64
)

// Port is safe for concurrent use.
type Port struct {
	shards []*portShard
	seed   maphash.Seed
}

// portShard is one socket and its paths. Only its loop's goroutine uses it, but for the drops.
type portShard struct {
	socket udp.Socket
	loop   *shard.Loop[*path]
	drops  counter.ByReason[sealed.Drop]

	paths      map[frame.PathID]*path
	challenges hash.Hash // keyed with a secret that no client has
	batch      link.Batch
	reply, out []byte
}

// Share makes a port of QUIC's socket, as [transport.ListenOptions] describes. Follow it with Close.
func Share(socket net.PacketConn) (_ *Port, divert func([]byte, netip.AddrPort) bool) {
	p := &Port{seed: maphash.MakeSeed()}
	overflowed := func() { p.shards[0].drops.Add(sealed.Overflow) }
	sockets, divert := udp.Share(socket, byte(sealed.ToRelay), min(runtime.GOMAXPROCS(0), maxShards), overflowed)
	for _, socket := range sockets {
		p.shards = append(p.shards, newShard(socket, divert == nil))
	}
	return p, divert
}

func newShard(socket udp.Socket, native bool) *portShard {
	s := &portShard{
		socket: socket, paths: map[frame.PathID]*path{}, challenges: hmac.New(sha256.New, []byte(rand.Text())),
		out: make([]byte, sealed.MaxSize),
	}
	s.loop = shard.New(shard.Config[*path]{
		Socket: socket, Batch: batchSize, Coalesce: native, Receive: s.receive, Serve: s.serve,
		SendFailed: func(count int) { s.drops.AddMany(sealed.SendFailed, count) },
	})
	return s
}

// Run serves until ctx ends, which is not an error, or a socket fails.
func (p *Port) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, s := range p.shards {
		group.Go(s.loop.Run)
	}
	<-ctx.Done()
	for _, s := range p.shards {
		s.loop.Stop()
	}
	return group.Wait()
}

// Close frees the sockets of a port that is not running.
func (p *Port) Close() (err error) {
	for _, s := range p.shards {
		err = errors.Join(err, s.socket.Close())
	}
	return err
}

// Open gives a connection a path, and queues its keys. Call the result once the connection has ended.
func (p *Port) Open(conn *driver.Conn, match string) (closePath func()) {
	var keys frame.PathKeys
	_, _ = rand.Read(keys.Path[:]) // it never fails
	_, _ = rand.Read(keys.Secret[:])
	keys.Path[0] = byte(maphash.String(p.seed, match))
	return p.shards[int(keys.Path[0])%len(p.shards)].open(conn, keys)
}

func (s *portShard) open(conn *driver.Conn, keys frame.PathKeys) (closePath func()) {
	opened := &path{shard: s, conn: conn, id: keys.Path}
	opened.opener, opened.sealer = *sealed.NewOpener(keys, sealed.ToRelay), *sealed.NewSealer(keys, sealed.ToClient)
	opened.Path = conn.OpenPath(time.Now(), outbox.Relay, opened)
	s.loop.Post(func(time.Time) { s.paths[opened.id] = opened })
	outbox.Control(conn.Outbox, keys)
	return func() { s.loop.Post(func(time.Time) { delete(s.paths, opened.id) }) }
}

// Drops counts the datagrams discarded so far. Every reason is present.
func (p *Port) Drops() map[string]uint64 {
	total := map[string]uint64{}
	for _, s := range p.shards {
		for reason, count := range s.drops.ByName() {
			total[reason] += count
		}
	}
	return total
}
