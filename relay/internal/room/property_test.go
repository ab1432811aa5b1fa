package room

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/culvert/culvert/relay/blitz"
)

// model drives random histories, and judges them by what connections are sent.
type model struct {
	*rig
	random *rand.Rand
	actors []*actor // those still open
	codes  []string // every room there has been
	claims []blitz.HostClaim
	lastID map[string]int32 // the highest that any host of the room has heard of
	gone   map[string]bool  // "code/id" of each client that a host has seen go
	hosts  int
}

type actor struct {
	*peer
	sought  string         // the room it last asked for
	joined  bool           // it is a client
	clients map[int32]bool // what it has been told, as a host
}

func pick[T any](random *rand.Rand, items []T) T { return items[random.IntN(len(items))] }

func (m *model) newActor() *actor {
	a := &actor{peer: m.connect()}
	a.onMessage = func(message []byte) { m.observe(a, message) }
	m.actors = append(m.actors, a)
	return a
}

func (m *model) observe(a *actor, message []byte) {
	var created blitz.RoomCreated
	var promoted blitz.HostPromoted
	var in blitz.Connected
	var out blitz.Disconnected
	var data blitz.HostData
	switch {
	case created.Parse(message) == nil:
		if a.clients != nil || a.joined {
			m.Fatal("a connection got a second role")
		}
		a.clients, m.codes = map[int32]bool{}, append(m.codes, string(created.RoomCode))
		m.hosts++
	case promoted.Parse(message) == nil:
		a.joined = false
		m.claims = append(m.claims, blitz.HostClaim{RoomCode: promoted.RoomCode, ClaimToken: promoted.ClaimToken})
	case blitz.TypeOf(message) == blitz.TypeJoinSuccess:
		a.joined, a.code = true, a.sought
	case in.Parse(message) == nil:
		// After a claim the old ids are announced again. At any other time an id must be new.
		claiming := a.conn.room.Load().lastID != in.ClientID || in.ClientID <= m.lastID[a.code] && len(a.log) > 0
		if a.clients[in.ClientID] || m.gone[fmt.Sprint(a.code, "/", in.ClientID)] ||
			!claiming && in.ClientID <= m.lastID[a.code] {
			m.Fatalf("id %d was used again", in.ClientID)
		}
		a.clients[in.ClientID], m.lastID[a.code] = true, max(m.lastID[a.code], in.ClientID)
	case out.Parse(message) == nil:
		if !a.clients[out.ClientID] {
			m.Fatalf("Disconnected(%d) has no Connected", out.ClientID)
		}
		delete(a.clients, out.ClientID)
		m.gone[fmt.Sprint(a.code, "/", out.ClientID)] = true
	case a.clients != nil && data.Parse(message) == nil && !a.clients[data.ClientID]:
		m.Fatalf("data came from %d, who was not announced", data.ClientID)
	}
}

func (m *model) step() {
	a := pick(m.random, m.actors)
	if m.random.IntN(3) == 0 {
		a = m.newActor()
	}
	recent := func(n int) int { return max(0, n-1-m.random.IntN(6)) }
	code, id := m.codes[recent(len(m.codes))], int32(m.random.IntN(12)-1)
	if live := slices.Sorted(maps.Keys(m.rooms)); len(live) > 0 && m.random.IntN(4) > 0 {
		// Codes are random, so they are picked by age to keep the history a function of the seed.
		slices.SortFunc(live, func(a, b string) int { return slices.Index(m.codes, a) - slices.Index(m.codes, b) })
		code = pick(m.random, live)
	}
	switch op := m.random.IntN(100); {
	case op < 4:
		a.send(blitz.HostRegister{MaximumClients: uint16(m.random.IntN(5))})
	case op < 7:
		if info, err := m.Create(uint16(1+m.random.IntN(5)), false, Patch{}); err == nil {
			m.codes = append(m.codes, info.Code)
		}
	case op < 37:
		a.sought = code
		a.send(blitz.ClientJoin{RoomCode: []byte(code)})
	case op < 49 && len(m.claims) > 0:
		a.send(m.claims[recent(len(m.claims))])
	case op < 57:
		a.send(a.ack())
	case op < 64:
		a.send(blitz.Kick{ClientID: id})
	case op < 67:
		_ = m.Kick(m.now, code, id) // these calls may name what is not there
	case op < 69:
		_ = m.RemoveHost(m.now, code)
	case op < 71:
		_ = m.Delete(m.now, code)
	case op < 74:
		m.wait(time.Duration(m.random.IntN(8000)) * time.Millisecond)
	case op < 76:
		a.backlog = m.random.IntN(2) * 3000
	case op < 85:
		a.send(blitz.HostData{ClientID: id})
	default:
		a.leave()
	}
}

func (m *model) check() {
	hosts, clients := map[string]*actor{}, map[string]int{}
	m.actors = slices.DeleteFunc(m.actors, func(a *actor) bool {
		if a.closed && m.random.IntN(2) == 0 {
			a.send(blitz.HostRegister{MaximumClients: 1}).leave() // a closing connection's last word counts for nothing
			return true
		}
		return false
	})
	for _, a := range m.actors {
		a.log = nil
		switch {
		case a.closed:
		case a.clients != nil && hosts[a.code] != nil:
			m.Fatal("a room has two hosts")
		case a.clients != nil:
			hosts[a.code] = a
		case a.joined:
			clients[a.code]++
		}
	}
	for _, info := range m.List() {
		listed, _ := m.Clients(info.Code)
		host := hosts[info.Code]
		if info.HasHost != (host != nil) || info.HasHost && info.HasOffer || !info.Persistent && !info.HasHost ||
			!info.HasHost && !info.HasOffer && info.Clients > 0 || info.Clients != clients[info.Code] ||
			info.Clients > info.MaximumClients || host != nil && len(host.clients) != len(listed) ||
			host != nil && slices.ContainsFunc(listed, func(c Client) bool { return !host.clients[c.ID] }) {
			m.Fatalf("%+v disagrees with what its connections were told", info)
		}
		delete(hosts, info.Code)
		delete(clients, info.Code)
	}
	if len(hosts)+len(clients) > 0 {
		m.Fatal("a connection is still open in a room that has ended")
	}
}

func TestRandomHistories(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &model{
				rig: newRig(t), random: rand.New(rand.NewPCG(seed, 0)), lastID: map[string]int32{}, gone: map[string]bool{},
			}
			m.codes = []string{m.persistent()}
			for range 2000 {
				if len(m.actors) == 0 {
					m.newActor()
				}
				m.step()
				m.check()
			}
			for _, a := range m.actors {
				a.leave()
			}
			m.wait(blitz.ClaimLifetime)
			for code, r := range m.rooms {
				for participant := range r.lastParticipant {
					if times := m.departures[fmt.Sprint(code, "/", participant+1)]; times != 1 || !r.persistent {
						t.Fatalf("participant %d left %d times", participant+1, times)
					}
				}
				m.must(m.Delete(m.now, code))
			}
			if len(m.rooms) > 0 || !m.timeouts.Next().IsZero() || m.hosts < 10 || len(m.gone) < 5 {
				t.Fatalf("something is left, or too little happened: %d hosts, %d departures", m.hosts, len(m.gone))
			}
			for _, code := range m.codes {
				if m.ended[code] != 1 {
					t.Fatalf("a room ended %d times", m.ended[code])
				}
			}
		})
	}
}
