package room

import (
	"encoding"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/culvert/culvert/relay/blitz"
)

var testLimits = Limits{
	MaxRooms: 4, RoleTimeout: time.Minute, MaxFailedJoins: 20, MaxMetadataSize: 100, ClientRate: 10_000,
	DropBacklog: 256, CloseBacklog: 2048,
}

// rig steps a registry by hand, and is its watcher.
type rig struct {
	testing.TB
	*Registry
	now        time.Time
	departures map[string]int // by "code/participant"
	ended      map[string]int
}

func newRig(t testing.TB) *rig {
	r := &rig{TB: t, now: time.Unix(1e9, 0), departures: map[string]int{}, ended: map[string]int{}}
	r.Registry = NewRegistry(testLimits, r, nil, slog.New(slog.DiscardHandler))
	return r
}

func (r *rig) ParticipantLeft(_ time.Time, code string, participant uint64) {
	r.departures[fmt.Sprint(code, "/", participant)]++
}

func (r *rig) RoomEnded(_ time.Time, code string) { r.ended[code]++ }

func (r *rig) wait(d time.Duration) {
	r.now = r.now.Add(d)
	r.Tick(r.now)
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// peer is a connection and its link. It reads what it is sent as a transport would.
type peer struct {
	rig  *rig
	conn *Conn
	log  []string // what it has been sent since the last expect

	backlog, notifyBelow int
	paused, closed       bool
	code                 string
	hostToken, claim     string
	onMessage            func(message []byte)
}

func (r *rig) connect() *peer {
	p := &peer{rig: r}
	p.conn = r.Accept(r.now, p)
	return p
}

func (p *peer) Send(channel blitz.Channel, head, body []byte) error {
	if p.closed {
		p.rig.Fatalf("%x was sent after the close", head)
	}
	message := append(append([]byte{}, head...), body...)
	if blitz.TypeOf(message) != blitz.TypeData && channel != blitz.Reliable {
		p.rig.Fatalf("%x was not sent reliably", message)
	}
	p.log = append(p.log, p.read(message))
	return nil
}

func (p *peer) Close(final []byte) {
	if p.closed {
		p.rig.Fatal("closed twice")
	}
	p.closed, p.log = true, append(p.log, fmt.Sprintf("Close(%x)", final))
}

func (p *peer) Backlog() int         { return p.backlog }
func (p *peer) NotifyBelow(n int)    { p.notifyBelow = n }
func (p *peer) Admit(bool)           {}
func (p *peer) Pause()               { p.paused = true }
func (p *peer) Resume()              { p.paused = false }
func (p *peer) Addr() netip.AddrPort { return netip.AddrPort{} }

// read names the messages that hold secrets, and gives all others in hex.
func (p *peer) read(message []byte) string {
	if p.onMessage != nil {
		p.onMessage(message)
	}
	var created blitz.RoomCreated
	var promoted blitz.HostPromoted
	switch {
	case created.Parse(message) == nil:
		p.code, p.hostToken = string(created.RoomCode), string(created.HostToken)
		return "RoomCreated"
	case promoted.Parse(message) == nil:
		p.code, p.claim = string(promoted.RoomCode), string(promoted.ClaimToken)
		return "HostPromoted"
	}
	return fmt.Sprintf("%.16x", message)
}

func (p *peer) send(m encoding.BinaryAppender) *peer { return p.sendOn(blitz.Reliable, m) }

func (p *peer) sendOn(mode blitz.Channel, m encoding.BinaryAppender) *peer {
	p.conn.Handle(p.rig.now, mode, encode(m))
	return p
}

func (p *peer) leave() {
	p.closed = true
	p.conn.Closed(p.rig.now, "remote")
}

func (p *peer) expect(want ...string) *peer {
	p.rig.Helper()
	if got := strings.Join(p.log, " "); got != strings.Join(want, " ") {
		p.rig.Fatalf("got [%s], want %v", got, want)
	}
	p.log = nil
	return p
}

func (p *peer) ack() blitz.HostPromotionAck {
	return blitz.HostPromotionAck{RoomCode: []byte(p.code), ClaimToken: []byte(p.claim)}
}

type raw []byte

func (r raw) AppendBinary(b []byte) ([]byte, error) { return append(b, r...), nil }

const joinSuccess, hostUnavailable, hostAvailable = "08", "0c", "0d"

func connected(id int) string    { return fmt.Sprintf("03%02x000000", id) }
func disconnected(id int) string { return fmt.Sprintf("04%02x000000", id) }
func closed(final string) string { return "Close(" + final + ")" }

func (r *rig) join(code string) *peer {
	return r.connect().send(blitz.ClientJoin{RoomCode: []byte(code)})
}

func (r *rig) ephemeral(clients int) (host *peer, joined []*peer) {
	r.Helper()
	host = r.connect().send(blitz.HostRegister{MaximumClients: uint16(max(clients, 1))}).expect("RoomCreated")
	for id := 1; id <= clients; id++ {
		joined = append(joined, r.join(strings.ToLower(host.code)).expect(joinSuccess))
		host.expect(connected(id))
	}
	return host, joined
}

func (r *rig) persistent() string {
	info, err := r.Create(8, false, Patch{})
	r.must(err)
	return info.Code
}
