package relay

import (
	"net"
	"strconv"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/control/token"
)

// reporter is the relay as a [heartbeat.Node], which keeps those methods out of the public API.
type reporter struct {
	*Relay
	regionName    string
	usageRead     *usageReading
	onRealNetwork bool
}

func (r reporter) Describe() (heartbeat.Description, heartbeat.State) {
	info := r.Info()
	description := heartbeat.Description{
		Relay: info, RegionName: r.regionName, Probe: probeOf(info), Connections: r.Connections(),
		Usage: r.usage(time.Now()),
	}
	roomConnections := 0
	if r.rooms != nil {
		roomConnections = r.rooms.connections.Len()
		description.RoomAddress = net.JoinHostPort(r.pipes.publicHost, strconv.Itoa(int(r.rooms.engine.Addr().Port())))
		description.RoomWeb = r.rooms.webURL()
		if port := r.rooms.apiPort(); port != 0 {
			description.RoomAPI = "http://" + net.JoinHostPort(r.pipes.publicHost, strconv.Itoa(port))
		}
	}
	description.Capacity, description.AtShare = r.pipes.players.admission.placement(roomConnections)
	return description, r.drain.state()
}

func (r reporter) Changes() []heartbeat.Match {
	var matches []heartbeat.Match
	r.pipes.hub.Expire(time.Now())
	for _, state := range r.pipes.hub.Changes() {
		match := heartbeat.NewMatch(state.Match, state.Members)
		match.Roles, match.Hearing, match.Lists = state.Roles, state.Hearing, state.Lists
		if match.Rules = state.Rules; match.App == grant.RoomApp {
			match.Room = r.pipes.roomMatches.State(state.Match)
		}
		matches = append(matches, match)
	}
	return matches
}

func (r reporter) Activity() heartbeat.ActivityLog { return r.pipes.hub }

func (r reporter) Directory() heartbeat.Directory {
	if r.rooms == nil {
		return nil
	}
	return r.rooms.directory
}

func (r reporter) Trust(keys token.KeySet, ahead time.Duration) { r.pipes.verifier.Update(keys, ahead) }

func (r reporter) ExpectApps(count int) { r.pipes.players.admission.expectApps(count) }

func (r reporter) Members(instance string) []api.MatchMember { return r.pipes.hub.Members(instance) }

func (r reporter) Obey(order heartbeat.Order) {
	switch order.Action {
	case heartbeat.Apply:
		r.pipes.hub.Apply(time.Now(), order.Match.Identity(), order.Rules)
	case heartbeat.Hear:
		r.pipes.hub.ApplyLists(time.Now(), order.Match.Identity(), order.Lists, order.Since == 0)
	case heartbeat.Count:
		r.pipes.hub.Count(time.Now(), order.Match.Identity(), order.Serial)
	case heartbeat.Move:
		r.pipes.move(order.Match.Identity())
	case heartbeat.Drain, heartbeat.Undrain:
		r.drain.set(order.Action == heartbeat.Drain, false)
	case heartbeat.EndRoom, heartbeat.KickClient:
		r.obeyInRoom(order)
	}
}
