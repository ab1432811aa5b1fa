package room

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/brokerclient"
)

const defaultAPIPort = "7771"

// Tickets gets the host a ticket to a pipe for each member, in order, to pass on through the room. A member loses its
// pipes when it leaves the room. Only Culvert has this call, and it needs a broker. A refusal is an [*api.Error].
func (r *Room) Tickets(ctx context.Context, members ...api.RoomMember) ([]api.Ticket, error) {
	tickets, err := r.requestTickets(ctx, api.RoomTokenRequest{Members: members})
	if err != nil {
		return nil, fmt.Errorf("get tickets for room %s: %w", r.Code(), err)
	}
	return tickets, nil
}

func (r *Room) requestTickets(ctx context.Context, request api.RoomTokenRequest) ([]api.Ticket, error) {
	r.mu.Lock()
	err, code, token := r.checkRole(roleHost), r.code, r.hostToken
	r.mu.Unlock()
	if err != nil {
		return nil, err
	}
	// The relay has sent the token in the clear already.
	config := brokerclient.Config{URL: r.config.apiURL(), AllowPlaintext: true, Network: r.config.Network}
	client, err := brokerclient.New(config)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	var reply api.TokenReply
	err = client.Do(ctx, http.MethodPost, "/rooms/"+url.PathEscape(code)+"/tickets", token, request, &reply)
	return reply.Tickets, err
}

func (c Config) apiURL() string {
	if c.APIURL != "" {
		return c.APIURL
	}
	host, _, _ := net.SplitHostPort(c.Address) // it has been dialled, so it is well formed
	return (&url.URL{Scheme: "http", Host: net.JoinHostPort(host, defaultAPIPort)}).String()
}
