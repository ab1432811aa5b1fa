package room

import (
	"errors"
	"net/netip"
	"time"

	"github.com/culvert/culvert/internal/control/roomkey"
	"github.com/culvert/culvert/relay/blitz"
)

// Why an operator's or a host's call fails, besides a [ValueError].
var (
	ErrNoRoom       = errors.New("no room has that code")
	ErrNoClient     = errors.New("the room has no client with that id")
	ErrNoHost       = errors.New("the room has no host")
	ErrEphemeral    = errors.New("an ephemeral room cannot outlive its host: delete the room instead")
	ErrTooManyRooms = errors.New("the relay holds as many rooms as it may")
	ErrDraining     = errors.New("the relay is draining, and takes no new rooms: use another")
)

// Info describes a room at one moment.
type Info struct {
	Code           string
	Persistent     bool
	Public         bool
	DisplayName    string
	MaximumClients int
	Clients        int
	HasHost        bool
	HasOffer       bool
	Metadata       map[string]string // never nil, and not to be changed
}

// Client describes a room's client.
type Client struct {
	ID   int32
	Addr netip.AddrPort
}

func (r *room) info() Info {
	return Info{
		Code: r.code, Persistent: r.persistent, Public: r.listing.public, DisplayName: r.listing.displayName,
		MaximumClients: int(r.capacity), Clients: len(r.clients), HasHost: r.host != nil, HasOffer: r.offer != nil,
		Metadata: r.listing.plain,
	}
}

func (g *Registry) withRoom(code string, do func(*room) error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	r := g.find([]byte(code))
	if r == nil {
		return ErrNoRoom
	}
	return do(r)
}

// Create makes a persistent room, which is vacant until a client joins.
func (g *Registry) Create(maximumClients uint16, public bool, description Patch) (Info, error) {
	if maximumClients == 0 {
		return Info{}, ValueError("maximumClients must be from 1 to 65535.")
	}
	described, err := listing{public: public, listed: public}.patched(description, g.limits.MaxMetadataSize)
	if err != nil {
		return Info{}, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	r, err := g.add(maximumClients, true)
	if err != nil {
		return Info{}, err
	}
	r.describe(described)
	return r.info(), nil
}

// List describes every room, in no order.
func (g *Registry) List() []Info {
	g.mu.Lock()
	defer g.mu.Unlock()
	infos := make([]Info, 0, len(g.rooms))
	for _, r := range g.rooms {
		infos = append(infos, r.info())
	}
	return infos
}

// Get describes one room.
func (g *Registry) Get(code string) (info Info, err error) {
	err = g.withRoom(code, func(r *room) error {
		info = r.info()
		return nil
	})
	return info, err
}

// Clients lists a room's clients by id.
func (g *Registry) Clients(code string) (clients []Client, err error) {
	err = g.withRoom(code, func(r *room) error {
		for _, c := range r.clients {
			clients = append(clients, Client{ID: c.id, Addr: c.link.Addr()})
		}
		return nil
	})
	return clients, err
}

// IsHostToken reports whether the token is that of the room's present host.
func (g *Registry) IsHostToken(code, token string) bool {
	_, isHost := g.HostKey(code, token)
	return isHost
}

// HostKey is IsHostToken, with that host's key.
func (g *Registry) HostKey(code, token string) (_ *roomkey.Verifier, isHost bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if r := g.find([]byte(code)); r != nil && r.hostToken.matches([]byte(token)) {
		return r.host.participant.Key, true
	}
	return nil, false
}

// Update applies a patch whole, or not at all.
func (g *Registry) Update(code string, patch Patch) (info Info, err error) {
	if err := patch.Check(); err != nil {
		return Info{}, err
	}
	err = g.withRoom(code, func(r *room) error {
		described, err := r.listing.patched(patch, g.limits.MaxMetadataSize)
		if err == nil {
			r.describe(described)
			info = r.info()
		}
		return err
	})
	return info, err
}

// Delete ends a room.
func (g *Registry) Delete(now time.Time, code string) error {
	return g.withRoom(code, func(r *room) error {
		r.locked(func() { r.dissolve(now) })
		return nil
	})
}

// Kick removes a client.
func (g *Registry) Kick(now time.Time, code string, id int32) error {
	return g.withRoom(code, func(r *room) error {
		if !r.kick(now, id) {
			return ErrNoClient
		}
		return nil
	})
}

// RemoveHost closes a persistent room's host, and offers its role to a client.
func (g *Registry) RemoveHost(now time.Time, code string) error {
	return g.withRoom(code, func(r *room) error {
		switch {
		case !r.persistent:
			return ErrEphemeral
		case r.host == nil:
			return ErrNoHost
		}
		r.locked(func() {
			r.host.close("host_removed", blitz.Error{Code: blitz.ErrHostRemoved})
			r.loseHost(now)
		})
		return nil
	})
}

// Participant is one player, from entering a room to leaving it. Unlike a client id, it is kept through a promotion to host.
type Participant struct {
	ID uint64
	// Key is the one that the player first entered with, so that a stolen claim token does not bring a new one.
	Key *roomkey.Verifier
}

// FindParticipant finds a client by its id, or the host by 0. It fails with [ErrNoClient] or [ErrNoHost].
type FindParticipant func(id int32) (Participant, error)

// WithParticipants calls do with the room's own spelling of its code. Nobody leaves until it returns.
func (g *Registry) WithParticipants(code string, do func(code string, participantOf FindParticipant) error) error {
	return g.withRoom(code, func(r *room) error { return do(r.code, r.participantOf) })
}

func (r *room) participantOf(id int32) (Participant, error) {
	if id == 0 {
		if r.host == nil {
			return Participant{}, ErrNoHost
		}
		return r.host.participant, nil
	}
	i, found := r.findClient(id)
	if !found {
		return Participant{}, ErrNoClient
	}
	return r.clients[i].participant, nil
}
