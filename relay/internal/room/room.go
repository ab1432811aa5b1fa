package room

import (
	"cmp"
	"encoding"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/culvert/culvert/relay/blitz"
)

// room is one room. A persistent one is hosted, or has an open offer, or is vacant with nobody in it.
type room struct {
	registry   *Registry
	code       string
	capacity   uint16
	persistent bool

	// The registry's lock guards these.
	listing         listing
	hostToken       token
	offer           *offer
	lastID          int32
	lastParticipant uint64

	// Changing host or clients takes the registry's lock too, so either lock is enough to read them.
	mu      sync.Mutex
	host    *Conn
	clients []*Conn // by rising id
	shares  shares
	header  [blitz.HostDataHeaderSize]byte
	traffic Traffic
}

// offer is a client's chance to become host.
type offer struct {
	candidate *Conn // closed once it has acknowledged
	token     token
	expiry    timeout
}

func (r *room) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

// full also holds joins off a host that is hopelessly behind. Each costs it control messages, which cannot be
// dropped, and no client may get its host closed.
func (r *room) full() bool {
	return len(r.clients) >= int(r.capacity) || r.lastID == math.MaxInt32 ||
		r.host != nil && r.host.link.Backlog() > 32*r.registry.limits.CloseBacklog
}

func (r *room) findClient(id int32) (index int, found bool) {
	return slices.BinarySearchFunc(r.clients, id, func(c *Conn, id int32) int { return cmp.Compare(c.id, id) })
}

func (r *room) kick(now time.Time, id int32) (found bool) {
	i, found := r.findClient(id)
	if found {
		c := r.clients[i]
		r.locked(func() {
			c.close("kicked", blitz.Disconnected{ClientID: id})
			r.loseClient(now, c)
		})
	}
	return found
}

// The methods below need both locks.

func (r *room) newParticipant(c *Conn) Participant {
	r.lastParticipant++
	return Participant{ID: r.lastParticipant, Key: c.key}
}

func (r *room) reportLeft(now time.Time, participant Participant) {
	if w := r.registry.watcher; w != nil {
		w.ParticipantLeft(now, r.code, participant.ID)
	}
}

func (r *room) addHost(c *Conn, participant Participant) {
	c.enter(r, roleHost, participant)
	r.host, r.hostToken = c, newToken()
	c.send(blitz.RoomCreated{RoomCode: []byte(r.code), HostToken: r.hostToken})
	for _, client := range r.clients {
		client.send(blitz.HostAvailable{})
		c.send(blitz.Connected{ClientID: client.id})
	}
}

func (r *room) addClient(now time.Time, c *Conn) {
	r.lastID++
	c.id = r.lastID
	c.enter(r, roleClient, r.newParticipant(c))
	if r.host == nil && r.offer == nil {
		r.makeOffer(now, c)
		return
	}
	limit := r.registry.limits.ClientRate
	c.limiter = rate.NewLimiter(rate.Limit(limit), max(limit, minBurst))
	r.clients = append(r.clients, c)
	r.publish()
	c.send(blitz.JoinSuccess{})
	if r.host != nil {
		r.host.send(blitz.Connected{ClientID: c.id})
	} else {
		c.send(blitz.HostUnavailable{})
	}
}

// loseClient follows the client's retirement.
func (r *room) loseClient(now time.Time, c *Conn) {
	i, _ := r.findClient(c.id)
	r.clients = slices.Delete(r.clients, i, i+1)
	r.publish()
	r.reportLeft(now, c.participant)
	if r.host != nil {
		r.host.send(blitz.Disconnected{ClientID: c.id})
	}
}

// loseHost follows the host's retirement.
func (r *room) loseHost(now time.Time) {
	participant := r.host.participant
	r.host, r.hostToken = nil, nil
	if !r.persistent {
		for _, c := range r.clients {
			c.close("host_left", blitz.Disconnected{ClientID: c.id})
		}
		r.end(now, "host_left")
		return
	}
	r.reportLeft(now, participant)
	r.settleShares(0)
	r.seekHost(now)
}

// seekHost offers the room to the client that has been there longest.
func (r *room) seekHost(now time.Time) {
	for _, c := range r.clients {
		c.send(blitz.HostUnavailable{})
	}
	if len(r.clients) > 0 {
		first := r.clients[0]
		r.clients = slices.Delete(r.clients, 0, 1)
		r.publish()
		r.makeOffer(now, first)
	}
}

func (r *room) makeOffer(now time.Time, c *Conn) {
	c.role = roleCandidate
	r.offer = &offer{candidate: c, token: newToken()}
	r.registry.schedule(&r.offer.expiry, now.Add(blitz.ClaimLifetime), func(now time.Time) {
		r.locked(func() { r.withdrawOffer(now) })
	})
	c.send(blitz.HostPromoted{RoomCode: []byte(r.code), MaximumClients: r.capacity, ClaimToken: r.offer.token})
}

// closeOffer voids the claim token, closes the candidate if it is still there, and returns its participant.
func (r *room) closeOffer(reason string, final encoding.BinaryAppender) (participant Participant) {
	candidate := r.offer.candidate
	r.registry.cancel(&r.offer.expiry)
	r.offer = nil
	if candidate.role != roleGone {
		candidate.close(reason, final)
	}
	return candidate.participant
}

func (r *room) withdrawOffer(now time.Time) {
	r.reportLeft(now, r.closeOffer("claim_timeout", nil))
	r.seekHost(now)
}

// dissolve closes everyone with the error that says the room was deleted.
func (r *room) dissolve(now time.Time) {
	deleted := blitz.Error{Code: blitz.ErrRoomClosed}
	if r.host != nil {
		r.host.close("room_deleted", deleted)
	}
	if r.offer != nil {
		r.closeOffer("room_deleted", deleted)
	}
	for _, c := range r.clients {
		c.close("room_deleted", deleted)
	}
	r.end(now, "deleted")
}

func (r *room) end(now time.Time, reason string) {
	r.host, r.hostToken, r.clients, r.shares = nil, nil, nil, shares{}
	g := r.registry
	delete(g.rooms, r.code)
	g.ended.add(r.traffic)
	g.log.Info("room ended", "room", r.code, "reason", reason)
	if g.directory != nil {
		g.directory.Release(r.code)
	}
	if g.watcher != nil {
		g.watcher.RoomEnded(now, r.code)
	}
}
