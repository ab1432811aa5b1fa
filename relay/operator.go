package relay

import (
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/heartbeat"
)

// These answer the orders that only an operator gives.

func (r reporter) MatchesOf(players []string) map[string][]heartbeat.Match {
	found := map[string][]heartbeat.Match{}
	for player, states := range r.pipes.hub.MatchesOf(players, heartbeat.MaxFound) {
		for _, state := range states {
			found[player] = append(found[player], heartbeat.NewMatch(state.Match, state.Members))
		}
	}
	return found
}

func (r reporter) Room(code string) *heartbeat.RoomState {
	if r.rooms == nil {
		return nil
	}
	info, infoErr := r.rooms.registry.Get(code)
	clients, clientsErr := r.rooms.registry.Clients(code)
	if infoErr != nil || clientsErr != nil {
		return nil
	}
	state := &heartbeat.RoomState{
		RoomDetails: api.RoomDetails{
			DisplayName: info.DisplayName, MaximumClients: info.MaximumClients, ConnectedClientCount: len(clients),
			Metadata: info.Metadata,
		},
		Persistent: info.Persistent, HasHost: info.HasHost, Clients: make([]int32, len(clients)),
	}
	for i, client := range clients {
		state.Clients[i] = client.ID
	}
	return state
}

// obeyInRoom can fail only if the room or the client has already gone, which is what was asked.
func (r reporter) obeyInRoom(order heartbeat.Order) {
	switch {
	case r.rooms == nil:
	case order.Action == heartbeat.EndRoom:
		_ = r.rooms.registry.Delete(time.Now(), order.Code)
	default:
		_ = r.rooms.registry.Kick(time.Now(), order.Code, order.Client)
	}
}
