package roomapi

import (
	"net/http"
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
