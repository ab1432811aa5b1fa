package litenet

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/culvert/culvert/internal/limit"
	"github.com/culvert/culvert/internal/limit/memory"
	"github.com/culvert/culvert/internal/net/litenet/wire"
	"github.com/culvert/culvert/internal/net/udp"
	"github.com/culvert/culvert/internal/util/deadline"
)

const testKey = "test-key"

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func address(port int) netip.AddrPort { return netip.AddrPortFrom(loopback4, uint16(port)) }

// pattern is a message whose bytes depend on its seed and on their place.
func pattern(seed, size int) []byte {
	message := make([]byte, size)
	for i := range message {
		message[i] = byte(seed>>(i%3*8) + i%251)
	}
	return message
}

// recorder is a Session that keeps what it is given.
type recorder struct {
	t         testing.TB
	peer      *Peer
	messages  [3][][]byte
	onMessage func(Mode, []byte)
	drained   int
	reason    Reason
	data      []byte
	closedAt  time.Time
}

func (r *recorder) Message(_ time.Time, mode Mode, message []byte) {
	r.mustBeOpen()
	r.messages[mode] = append(r.messages[mode], bytes.Clone(message))
	if r.onMessage != nil {
		r.onMessage(mode, message)
	}
}

func (r *recorder) Drained(time.Time) {
	r.mustBeOpen()
	r.drained++
}

func (r *recorder) Closed(now time.Time, reason Reason, data []byte) {
	r.mustBeOpen()
	r.reason, r.data, r.closedAt = reason, data, now
}

func (r *recorder) mustBeOpen() {
	if r.reason != "" {
		r.t.Errorf("a call after Closed(%s)", r.reason)
	}
}

func (r *recorder) send(mode Mode, messages ...[]byte) {
	r.t.Helper()
	for _, message := range messages {
		if err := r.peer.Send(mode, message[:len(message)/3], message[len(message)/3:]); err != nil {
			r.t.Fatal(err)
		}
	}
}

func (r *recorder) expect(mode Mode, want ...[]byte) {
	r.t.Helper()
	if got := r.messages[mode]; !slices.EqualFunc(got, want, bytes.Equal) {
		r.t.Fatalf("mode %d: the %d messages delivered are not the %d wanted (closed: %q)",
			mode, len(got), len(want), r.reason)
	}
}

func (r *recorder) expectClosed(want Reason) {
	r.t.Helper()
	if r.reason != want {
		r.t.Fatalf("closed with %q, want %q", r.reason, want)
	}
}

// writeOnly is the socket of a shard that is stepped by hand.
type writeOnly struct {
	udp.Socket
	write func(udp.Packet)
}

func (writeOnly) Wake() {}

func (w writeOnly) WriteBatch(packets []udp.Packet) int {
	for _, packet := range packets {
		w.write(packet)
	}
	return 0
}

// world is a server with two shards and its clients, on a clock that jumps from one deadline to the next. A client's
// port decides which shard hears it.
type world struct {
	t        testing.TB
	now      time.Time
	server   *Server
	accepted []*recorder
	clients  []*testClient
	sent     []udp.Packet // by the server to addresses with no client

	random          *rand.Rand
	delay, jitter   time.Duration
	loss, duplicate float64
	keep            func(toServer bool, datagram wire.Packet) bool
	flights         []flight // in order of arrival
}

type testClient struct {
	*recorder
	remote *recorder // the server's side
	shard  *driver
	addr   netip.AddrPort
}

type flight struct {
	at     time.Time
	to     *driver
	packet udp.Packet
}

var serverAddr = address(7777)

func mostPeers(n int) Connections {
	return limit.NewConnectionCount("most", n, limit.PerAddress{}, nil)
}

func newBudget(bytes, largestMessage int) *memory.Budget {
	return memory.NewBudget(bytes, largestMessage, func() {})
}

func withDefaults(config ServerConfig) ServerConfig {
	config.Key, config.Connections = testKey, cmp.Or(config.Connections, mostPeers(0))
	config.Memory = cmp.Or(config.Memory, newBudget(768<<20, defaultMaxMessageSize))
	return config
}

func (s *Server) peers() int { return s.directory.connections.(*limit.ConnectionCount).Len() }

func newWorld(t testing.TB, config ServerConfig) *world {
	w := &world{t: t, now: epoch, random: rand.New(rand.NewPCG(1, 2)), delay: 10 * time.Millisecond}
	config.Accept = func(_ time.Time, p *Peer) Session {
		w.accepted = append(w.accepted, &recorder{t: t, peer: p})
		return w.accepted[len(w.accepted)-1]
	}
	socket := writeOnly{write: func(packet udp.Packet) {
		for _, c := range w.clients {
			if c.addr == packet.Remote {
				w.launch(c.shard, serverAddr, packet.Data)
				return
			}
		}
		packet.Data = bytes.Clone(packet.Data)
		w.sent = append(w.sent, packet)
	}}
	w.server = newServer(withDefaults(config), []udp.Socket{socket, socket})
	return w
}

func (w *world) shardFor(from netip.AddrPort) *driver { return w.server.shards[from.Port()%2] }

func (w *world) launch(to *driver, from netip.AddrPort, data []byte) {
	if len(data) > maxLonePacket || len(data) > MTU && wire.Packet(data).Kind() == wire.Merged {
		w.t.Errorf("a datagram of %d bytes", len(data))
	}
	if w.keep != nil && !w.keep(from != serverAddr, data) || w.random.Float64() < w.loss {
		return
	}
	for again := true; again; again = w.random.Float64() < w.duplicate {
		at := w.now.Add(w.delay + time.Duration(w.random.Float64()*float64(w.jitter)))
		i := len(w.flights)
		for i > 0 && w.flights[i-1].at.After(at) {
			i--
		}
		w.flights = slices.Insert(w.flights, i, flight{at, to, udp.Packet{Data: bytes.Clone(data), Remote: from}})
	}
}

// ask gives the server one datagram from an address with no client, and returns the immediate answers.
func (w *world) ask(from netip.AddrPort, datagram []byte) (answers []wire.Packet) {
	before := len(w.sent)
	w.shardFor(from).Turn(w.now, []udp.Packet{{Data: datagram, Remote: from}})
	for _, packet := range w.sent[before:] {
		answers = append(answers, packet.Data)
	}
	return answers
}

func request(connectTime int64) []byte {
	return wire.AppendConnectRequest(nil, connectTime, loopback4, testKey)
}

// admit connects an address whose packets the test will write itself.
func (w *world) admit(from netip.AddrPort) *recorder {
	w.ask(from, request(1))
	r := w.accepted[len(w.accepted)-1]
	r.peer.conn.proof.confirmed = true
	return r
}

func (w *world) connect() *testClient {
	c := &testClient{addr: address(1000 + len(w.clients))}
	identity := w.ask(c.addr, request(1))[0].Identity()
	env := newClientEnvironment()
	env.timeout = w.server.env.timeout
	c.recorder = &recorder{t: w.t, peer: newPeer(w.now, env, identity, serverAddr)}
	c.peer.session, c.remote = c.recorder, w.accepted[len(w.accepted)-1]
	c.shard = newDriver(env, writeOnly{write: func(packet udp.Packet) {
		w.launch(w.shardFor(c.addr), c.addr, packet.Data)
	}}, clientBatch, false)
	c.shard.role = clientRole{c.shard}
	c.shard.attach(c.peer, serverAddr, netip.Addr{})
	w.clients = append(w.clients, c)
	w.run(100 * time.Millisecond)
	return c
}

// run plays out everything that happens in the next d.
func (w *world) run(d time.Duration) {
	shards := slices.Clone(w.server.shards)
	for _, c := range w.clients {
		shards = append(shards, c.shard)
	}
	for end := w.now.Add(d); ; {
		for len(w.flights) > 0 && deadline.Reached(w.now, w.flights[0].at) {
			arrival := w.flights[0]
			w.flights = w.flights[1:]
			arrival.to.receive(w.now, &arrival.packet)
		}
		for _, s := range shards {
			s.Turn(w.now, nil)
		}
		var next time.Time
		for _, s := range shards {
			if deadline.Reached(w.now, s.Deadline()) {
				w.t.Fatal("a deadline did not move, so the shard would spin")
			}
			if next = deadline.Earlier(next, s.Deadline()); !s.PrepareToSleep() {
				next = w.now
			}
		}
		if len(w.flights) > 0 {
			next = deadline.Earlier(next, w.flights[0].at)
		}
		if next.IsZero() || next.After(end) {
			w.now = end
			return
		}
		w.now = next
	}
}

func (w *world) expectDrops(reason string, want uint64) {
	w.t.Helper()
	if got := w.server.Drops()[reason]; got != want {
		w.t.Errorf("%d drops as %s, want %d", got, reason, want)
	}
}

func ordered(seq int, message []byte) []byte {
	return append(wire.AppendChanneled(nil, wire.Channeled, 0, wire.Seq(seq), wire.ChannelOrdered), message...)
}

func merged(packets ...[]byte) []byte {
	datagram := wire.AppendStart(nil, wire.Merged, 0)
	for _, packet := range packets {
		datagram = append(wire.AppendEntryHeader(datagram, len(packet)), packet...)
	}
	return datagram
}

// unmerged lists the packets in a datagram.
func unmerged(datagram wire.Packet) (packets []wire.Packet) {
	if datagram.Kind() != wire.Merged {
		return []wire.Packet{datagram}
	}
	for entry, rest, ok := wire.NextEntry(datagram.Body()); ok; entry, rest, ok = wire.NextEntry(rest) {
		packets = append(packets, entry)
	}
	return packets
}
