// Package gameserver requests tickets from a broker, and controls matches. It holds an API key, so it belongs on
// the game's own servers and never in a player's build.
package gameserver

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strings"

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
	}
	return err
}
