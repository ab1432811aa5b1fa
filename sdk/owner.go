package sdk

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/pipe"
)

// minDirectToken is the length of 128 bits in base64.
const minDirectToken = 22

// HostConfig describes a pipe for this player to host. Player and Pipe are required.
type HostConfig struct {
	Player, Pipe string
	// Address is the host and port to listen on, with each of the client's transports. The default is every
	// address, on free ports.
	Address string
	// PublicHosts are the names or addresses that others dial, best first. The default is Address's host, or one of
	// this machine's addresses, which is wrong behind a NAT.
	PublicHosts []string
}

// Owner is a pipe that this player hosts, with no broker or relay. Its other members know its address, it knows
// theirs, and they take its word for who sent what. When its Pipe closes, theirs do with [pipe.ErrMatchEnded].
type Owner struct {
	*Pipe
	hostServer *hostServer
}

// Host listens for the members of a pipe, and joins it. The context bounds this call alone.
func (c *Client) Host(ctx context.Context, config HostConfig) (*Owner, error) {
	for field, name := range map[string]string{"Player": config.Player, "Pipe": config.Pipe} {
		if err := pipe.CheckName(name); err != nil {
			return nil, fmt.Errorf("HostConfig.%s %w", field, err)
		}
	}
	h, err := startHostServer(c.config.Transports, config)
	if err != nil {
		return nil, err
	}
	ticket := Ticket{Pipe: config.Pipe, Player: config.Player, Token: rand.Text(), Relay: api.Relay{Run: h.address.Run}}
	own := grant.Grant{
		Match: h.match, Pipe: config.Pipe, Player: config.Player, Permissions: pipe.Permissions{Send: true, Receive: true},
	}
	if err := h.guests.Add(time.Now(), ticket.Token, own, api.DefaultTTL); err != nil {
		h.close()
		return nil, err
	}
	p, err := c.join(ctx, ticket, h)
	if err != nil {
		h.close()
		return nil, err
	}
	return &Owner{Pipe: p, hostServer: h}, nil
}

// Address says how to reach and recognise this owner. Send it to the game server, which puts it in tickets.
// Its pins hold for at least an hour, so send it again for later ones.
func (o *Owner) Address() api.Relay {
	address := o.hostServer.address
	address.Endpoints, address.CertificateHashes = slices.Clone(address.Endpoints), o.hostServer.certificate.Hashes()
	return address
}

// Expect lets in, once, whoever shows the admission's token, as the player that it names. A member who arrives up
// to 3 s before this call waits for it.
func (o *Owner) Expect(admission api.Admission) error {
	ttl := cmp.Or(time.Duration(admission.TTLSeconds)*time.Second, api.DefaultTTL)
	switch err := pipe.CheckName(admission.Player); {
	case o.Err() != nil:
		return o.Err()
	case err != nil:
		return fmt.Errorf("the admission's player %w", err)
	case admission.Player == o.player || admission.Pipe != o.name:
		return fmt.Errorf("the admission must be for pipe %q, and for a player other than its owner", o.name)
	case admission.HasRole():
		return errors.New("a pipe that a player hosts has no roles: leave out hearing, hidden, metadata, loudest and director, or use a relay")
	case len(admission.Token) < minDirectToken:
		return errors.New("the admission's token could be guessed: make it of at least 128 random bits")
	case admission.TTLSeconds < 0 || admission.TTLSeconds > int(api.MaxTTL.Seconds()) || admission.BytesPerSecond < 0:
		return fmt.Errorf("the admission's ttlSeconds is over %.0f, or a number is negative", api.MaxTTL.Seconds())
	}
	return o.hostServer.guests.Add(time.Now(), admission.Token, grant.Grant{
		Match: o.hostServer.match, Pipe: o.name, Player: admission.Player, BytesPerSecond: admission.BytesPerSecond,
		Permissions: pipe.Permissions{
			Send: admission.Send == nil || *admission.Send, Receive: admission.Receive == nil || *admission.Receive,
		},
	}, ttl)
}

// Kick removes a member, and voids the tokens that have been expected for it so far. It is no ban.
func (o *Owner) Kick(player string) error {
	if player == o.player {
		return errors.New("an owner cannot kick itself: close the pipe")
	}
	now := time.Now()
	kick := grant.Rule{Player: player, Effect: grant.Kick, At: o.hostServer.guests.Mark(now)}
	o.hostServer.hub.Apply(now, o.hostServer.match, grant.Rules{List: []grant.Rule{kick}})
	return nil
}
