package room

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/brokerclient"
	"github.com/culvert/culvert/internal/control/roomkey"
)

const defaultAPIPort = "7771"

// Tickets gets the host a ticket to a pipe for each member, in order, to pass on through the room. Only the program
// that is in the room as that member can spend it, and it loses its pipes when it leaves the room.
// Only Culvert has this call, and it needs a broker. A refusal is an [*api.Error].
func (r *Room) Tickets(ctx context.Context, members ...api.RoomMember) ([]api.Ticket, error) {
	var reply api.TokenReply
	if err := r.call(ctx, http.MethodPost, "/tickets", api.RoomTokenRequest{Members: members}, &reply); err != nil {
		return nil, fmt.Errorf("get tickets for room %s: %w", r.Code(), err)
	}
	return reply.Tickets, nil
}

// SignTicket lets another program spend a ticket that was made for this one, which [sdk.Client.Join] does not need.
// Whoever reads the result can spend it, so never send it through a room.
func SignTicket(ticket api.Ticket) api.Ticket {
	ticket.Signature = roomkey.SignJoin(ticket.Token)
	return ticket
}

// PipeMembers tells the host who is in the room's pipes. It fails as [Room.Tickets] does.
func (r *Room) PipeMembers(ctx context.Context) ([]api.MatchMember, error) {
	var match api.Match
	if err := r.call(ctx, http.MethodGet, "/members", nil, &match); err != nil {
		return nil, fmt.Errorf("list the pipe members of room %s: %w", r.Code(), err)
	}
	return match.Members, nil
}

// SetPermissions lets the host mute or deafen a player in one pipe, or in all if the pipe is empty. The change is in
// force when it returns. It fails as [Room.Tickets] does.
func (r *Room) SetPermissions(ctx context.Context, player, pipe string, change api.PermissionChange) error {
	path, err := brokerclient.PlayerPath("", player, pipe)
	if err == nil {
		err = r.callOn(ctx, roomkey.Request{Player: player, Pipe: pipe}, http.MethodPatch, path, change, nil)
	}
	if err != nil {
		return fmt.Errorf("change the permissions of %q in room %s: %w", player, r.Code(), err)
	}
	return nil
}

// List has the host put its room on the broker's list, or change what it says there. Metadata is added to what the
// room has. Blitz Relay, and a relay with no broker, keep the description and list nothing.
func (r *Room) List(ctx context.Context, displayName string, metadata map[string]string) error {
	patch := map[string]any{"listed": true, "displayName": displayName, "metadataToAdd": metadata}
	if err := r.call(ctx, http.MethodPatch, "", patch, nil); err != nil {
		return fmt.Errorf("list room %s: %w", r.Code(), err)
	}
	return nil
}

// Unlist undoes [Room.List]. The room's code still finds it.
func (r *Room) Unlist(ctx context.Context) error {
	if err := r.call(ctx, http.MethodPatch, "", map[string]any{"listed": false}, nil); err != nil {
		return fmt.Errorf("unlist room %s: %w", r.Code(), err)
	}
	return nil
}

// call makes a request as the host, to a path below the room's own.
func (r *Room) call(ctx context.Context, method, path string, in, out any) error {
	return r.callOn(ctx, roomkey.Request{}, method, path, in, out)
}

// callOn is call with the names in the path, which the signature covers.
func (r *Room) callOn(ctx context.Context, signed roomkey.Request, method, path string, in, out any) error {
	r.mu.Lock()
	err, code, token := r.checkRole(roleHost), r.code, r.hostToken
	r.mu.Unlock()
	if err != nil {
		return err
	}
	client, err := brokerclient.New(brokerclient.Config{
		URL: r.config.apiURL(), Network: r.config.Network,
		AllowPlaintext: true, // the relay has sent the token in the clear already
		Sign: func(header http.Header, body []byte) {
			signed.HostToken, signed.Body = token, body
			header.Set(roomkey.Header, roomkey.SignRequest(signed))
		},
	})
	if err != nil {
		return err
	}
	defer client.Close()
	return client.Do(ctx, method, "/rooms/"+url.PathEscape(code)+path, token, in, out)
}

func (c Config) apiURL() string {
	if c.APIURL != "" {
		return c.APIURL
	}
	host, _, _ := net.SplitHostPort(c.Address) // it has been dialled, so it is well formed
	return (&url.URL{Scheme: "http", Host: net.JoinHostPort(host, defaultAPIPort)}).String()
}
