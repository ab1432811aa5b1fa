package roomapi

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/culvert/culvert/relay/internal/room"
)

// blitzVersion is the release of Blitz Relay whose API this is. Callers use it to tell which routes exist.
const blitzVersion = "1.4.0"

const (
	ephemeralKind  = 0
	persistentKind = 1
)

type roomJSON struct {
	Code                 string            `json:"code"`
	Kind                 int               `json:"kind"`
	IsPublic             bool              `json:"isPublic"`
	DisplayName          string            `json:"displayName"`
	MaximumClients       int               `json:"maximumClients"`
	ConnectedClientCount int               `json:"connectedClientCount"`
	HasHost              bool              `json:"hasHost"`
	HasPendingHostClaim  bool              `json:"hasPendingHostClaim"`
	Metadata             map[string]string `json:"metadata"`
}

func describeRoom(info room.Info) roomJSON {
	kind := ephemeralKind
	if info.Persistent {
		kind = persistentKind
	}
	return roomJSON{
		Code: info.Code, Kind: kind, IsPublic: info.Public, DisplayName: info.DisplayName,
		MaximumClients: info.MaximumClients, ConnectedClientCount: info.Clients,
		HasHost: info.HasHost, HasPendingHostClaim: info.HasOffer, Metadata: info.Metadata,
	}
}

func (*server) health(c call) error {
	c.w.WriteHeader(http.StatusOK)
	return nil
}

func (*server) version(c call) error {
	writeJSON(c.w, http.StatusOK, map[string]string{"version": blitzVersion})
	return nil
}

func (s *server) listRooms(c call) error {
	rooms := []roomJSON{}
	for _, info := range s.Rooms.List() {
		rooms = append(rooms, describeRoom(info))
	}
	writeJSON(c.w, http.StatusOK, rooms)
	return nil
}

func (s *server) createRoom(c call) error {
	body, err := readJSON(c.r, s.LargestPatch)
	if err != nil {
		return err
	}
	wanted, err := parseCreation(body)
	if err != nil {
		return err
	}
	return c.answerRoom(s.Rooms.Create(wanted.maximumClients, wanted.public, wanted.description))
}

func (s *server) getRoom(c call) error { return c.answerRoom(s.Rooms.Get(c.code)) }

func (s *server) patchRoom(c call) error {
	body, err := readJSON(c.r, s.LargestPatch)
	if err != nil {
		return err
	}
	patch, err := parsePatch(body)
	if err != nil {
		return err
	}
	return c.answerRoom(s.Rooms.Update(c.code, patch))
}

func (s *server) deleteRoom(c call) error { return c.answerDone(s.Rooms.Delete(time.Now(), c.code)) }

func (s *server) removeHost(c call) error {
	return c.answerDone(s.Rooms.RemoveHost(time.Now(), c.code))
}

func (c call) answerRoom(info room.Info, err error) error {
	if err == nil {
		writeJSON(c.w, http.StatusOK, describeRoom(info))
	}
	return err
}

func (c call) answerDone(err error) error {
	if err == nil {
		c.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

// ClientDetails says how much the API reveals of a room's clients.
type ClientDetails int

// Each level adds to the one before it.
const (
	IDs         ClientDetails = iota // the id in the room
	IPAddresses                      // and the address
	IPEndpoints                      // and the port
)

// ParseClientDetails takes Ids, IpAddresses or IpEndpoints, in any case. No name means Ids.
func ParseClientDetails(name string) (ClientDetails, error) {
	switch strings.ToLower(name) {
	case "", "ids":
		return IDs, nil
	case "ipaddresses":
		return IPAddresses, nil
	case "ipendpoints":
		return IPEndpoints, nil
	}
	return IDs, fmt.Errorf("unknown client details %q: use Ids, IpAddresses or IpEndpoints", name)
}

type clientJSON struct {
	VirtualClientID int32   `json:"virtualClientId"`
	IPAddress       string  `json:"ipAddress,omitempty"`
	Port            *uint16 `json:"port,omitempty"`
}

func (d ClientDetails) describe(client room.Client) clientJSON {
	described := clientJSON{VirtualClientID: client.ID}
	if d >= IPAddresses {
		described.IPAddress = client.Addr.Addr().Unmap().String()
	}
	if d >= IPEndpoints {
		described.Port = new(client.Addr.Port())
	}
	return described
}

func (s *server) listClients(c call) error {
	clients, err := s.Rooms.Clients(c.code)
	if err != nil {
		return err
	}
	described := []clientJSON{}
	for _, client := range clients {
		described = append(described, s.ClientDetails.describe(client))
	}
	writeJSON(c.w, http.StatusOK, described)
	return nil
}

func (s *server) kickClient(c call) error {
	return c.answerDone(s.Rooms.Kick(time.Now(), c.code, c.clientID))
}
