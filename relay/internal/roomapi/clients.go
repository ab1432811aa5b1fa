package roomapi

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/culvert/culvert/relay/internal/room"
)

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
