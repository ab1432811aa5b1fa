// Package gameserver requests tickets from a broker, and controls matches. It holds an API key, so it belongs on
// the game's own servers and never in a player's build.
package gameserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/brokerclient"
	"github.com/culvert/culvert/internal/net/network"
)

// Request asks for tickets to one match.
type Request = api.TokenRequest

// Member asks for one player's ticket to one pipe.
type Member = api.Member

// Ticket is what to hand a player. It is plain JSON.
type Ticket = api.Ticket

// Config says where the broker is, and which app is calling. BrokerURL and APIKey are required.
type Config struct {
	BrokerURL string
	APIKey    string
	// BrokerPin is the pin that a broker with no certificate prints when it starts.
	BrokerPin string
	// RootCAs check the certificate of a broker that is not pinned. Nil means the system's.
	RootCAs *x509.CertPool
	// AllowPlaintext permits an http:// URL off loopback, for a private network.
	AllowPlaintext bool
	// Network opens the sockets, and is the same type as transport.Network. Nil means the operating system's.
	Network network.Network
}

// Client calls one broker as one app. It is safe for concurrent use, and keeps its connections between calls.
type Client struct {
	broker *brokerclient.Client
	key    string
}

// NewClient checks the configuration. It does not connect.
func NewClient(config Config) (*Client, error) {
	key := strings.TrimSpace(config.APIKey)
	if key == "" {
		return nil, errors.New("no API key: give one of the keys in the broker's CULVERT_API_KEYS")
	}
	broker, err := brokerclient.New(brokerclient.Config{
		URL:            config.BrokerURL,
		Pin:            config.BrokerPin,
		RootCAs:        config.RootCAs,
		AllowPlaintext: config.AllowPlaintext,
		Network:        config.Network,
	})
	if err != nil {
		return nil, err
	}
	return &Client{broker: broker, key: key}, nil
}

// Tickets returns one ticket for each member, in order, or none. A refusal is an [*api.Error].
func (c *Client) Tickets(ctx context.Context, request Request) ([]Ticket, error) {
	if err := checkNames(request); err != nil {
		return nil, err
	}
	var reply api.TokenReply
	if err := c.broker.Do(ctx, http.MethodPost, "/v1/tokens", c.key, request, &reply); err != nil {
		return nil, err
	}
	if len(reply.Tickets) != len(request.Members) {
		return nil, fmt.Errorf("got %d tickets for %d members: check that the URL is a broker's",
			len(reply.Tickets), len(request.Members))
	}
	return reply.Tickets, nil
}

// Ticket is [Client.Tickets] for one member, with the default region and lifetime.
func (c *Client) Ticket(ctx context.Context, match string, member Member) (Ticket, error) {
	tickets, err := c.Tickets(ctx, Request{Match: match, Members: []Member{member}})
	if err != nil {
		return Ticket{}, err
	}
	return tickets[0], nil
}

// BestRegion ranks the regions for a party, from what its players measured. A token request can do the same by itself.
func (c *Client) BestRegion(ctx context.Context, request api.RankRequest) (ranking api.Ranking, err error) {
	err = c.broker.Do(ctx, http.MethodPost, "/v1/regions/best", "", request, &ranking)
	return ranking, err
}

// Close drops the connections that are kept between calls.
func (c *Client) Close() error {
	c.broker.Close()
	return nil
}

// checkNames cannot be left to the broker: encoding JSON rewrites invalid UTF-8, which could merge two names.
func checkNames(request Request) error {
	err := brokerclient.CheckName("match", request.Match)
	for i, member := range request.Members {
		path := fmt.Sprintf("members[%d].", i)
		err = cmp.Or(err, brokerclient.CheckName(path+"player", member.Player), brokerclient.CheckName(path+"pipe", member.Pipe))
		if err == nil && !utf8.ValidString(member.Metadata) {
			err = &api.Error{
				Code: api.ErrInvalidRequest, Status: http.StatusBadRequest, Message: path + "metadata is not valid UTF-8: encode it as text",
			}
		}
	}
	return err
}

// DirectTicket makes a one-time token for a pipe that a player hosts, with no broker. Hand the admission to that
// owner and the ticket to the member. The address is the owner's, from its sdk.Owner.
func DirectTicket(address api.Relay, match string, member Member) (Ticket, api.Admission) {
	token := rand.Text()
	return Ticket{
		Match: match, Pipe: member.Pipe, Player: member.Player, Token: token, Relay: address,
		ExpiresAt: time.Now().Add(api.DefaultTTL).UTC().Truncate(time.Second),
	}, api.Admission{Token: token, Member: member}
}

// Rooms yields the listed rooms of a region, or of all if it is empty, in order of code. It fetches each page as it
// is needed, and stops after an error. A refusal is an [*api.Error].
func (c *Client) Rooms(ctx context.Context, region string) iter.Seq2[api.ListedRoom, error] {
	return func(yield func(api.ListedRoom, error) bool) {
		for after := ""; ; {
			var page api.RoomList
			query := url.Values{"region": {region}, "after": {after}}
			if err := c.broker.Do(ctx, http.MethodGet, "/v1/rooms?"+query.Encode(), c.key, nil, &page); err != nil {
				yield(api.ListedRoom{}, err)
				return
			}
			for _, room := range page.Rooms {
				if !yield(room, nil) {
					return
				}
			}
			if after = page.Next; after == "" {
				return
			}
		}
	}
}
