package gameserver

import (
	"crypto/rand"
	"time"

	"github.com/culvert/culvert/broker/api"
)

// DirectTicket makes a one-time token for a pipe that a player hosts, with no broker. Hand the admission to that
// owner and the ticket to the member. The address is the owner's, from its sdk.Owner.
func DirectTicket(address api.Relay, match string, member Member) (Ticket, api.Admission) {
	token := rand.Text()
	return Ticket{
		Match: match, Pipe: member.Pipe, Player: member.Player, Token: token, Relay: address,
		ExpiresAt: time.Now().Add(api.DefaultTTL).UTC().Truncate(time.Second),
	}, api.Admission{Token: token, Member: member}
}
