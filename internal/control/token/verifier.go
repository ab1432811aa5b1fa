package token

import (
	"crypto/ed25519"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/pipe"
)

var errUnknownKey = errors.New("unknown signing key")

// Verifier checks tokens for one run of a relay, without asking the broker. It is safe for concurrent use.
type Verifier struct {
	run      string
	renewals atomic.Pointer[Renewals]
	broker   atomic.Pointer[brokerView]
}

// brokerView is what the last heartbeat told of the broker.
type brokerView struct {
	keys  map[string]ed25519.PublicKey
	ahead time.Duration
}

// NewVerifier returns a verifier that refuses every token until [Verifier.Update] gives it keys.
func NewVerifier(run, relaySecret string) *Verifier {
	v := &Verifier{run: run}
	v.Rekey(relaySecret)
	v.broker.Store(new(brokerView))
	return v
}

// Rekey changes the secret that renewal secrets are made with.
func (v *Verifier) Rekey(relaySecret string) { v.renewals.Store(NewRenewals(relaySecret)) }

// Update sets the broker's keys, and how far its clock is ahead of this machine's.
func (v *Verifier) Update(keys KeySet, ahead time.Duration) {
	v.broker.Store(&brokerView{keys: keys.byID(), ahead: ahead})
}

// Verify checks all but whether the token is spent. Its errors are of type [*pipe.Error].
func (v *Verifier) Verify(now time.Time, text string) (grant.Pass, error) {
	broker := v.broker.Load()
	c, err := parse(now, text, jwt.SigningMethodEdDSA, v.run, broker.key)
	// A broker that restarts with its relay may have a new key too, and the run is then the better explanation.
	staleKey := errors.Is(err, errUnknownKey) && !slices.Contains(c.Audience, v.run)
	signed := err == nil || errors.Is(err, jwt.ErrTokenInvalidClaims)
	switch {
	case staleKey || errors.Is(err, jwt.ErrTokenInvalidAudience):
		return grant.Pass{}, needsFreshTicket(pipe.ErrWrongRelay.Errorf(
			"the token is for another relay, or for this one before it restarted: get a fresh ticket"))
	case errors.Is(err, errUnknownKey):
		return grant.Pass{}, needsFreshTicket(pipe.ErrTokenInvalid.Errorf(
			"the token's signing key is not one of the broker's: get a fresh ticket from this relay's broker"))
	case errors.Is(err, jwt.ErrTokenMalformed):
		return grant.Pass{}, pipe.ErrTokenInvalid.Errorf(
			"the token is malformed, cut short or altered: pass the ticket on exactly as the broker gave it")
	case !signed:
		return grant.Pass{}, pipe.ErrTokenInvalid.Errorf(
			"the token is altered or unsigned: pass the ticket on exactly as the broker gave it")
	case broker.ahead.Abs() > MaxSkew:
		return grant.Pass{}, clockSkew(broker.ahead)
	case errors.Is(err, jwt.ErrTokenUsedBeforeIssued):
		return grant.Pass{}, clockSkew(c.IssuedAt.Sub(now))
	case errors.Is(err, jwt.ErrTokenExpired):
		return grant.Pass{}, needsFreshTicket(pipe.ErrTokenExpired.Errorf(
			"the token expired %v ago by the relay's clock: get a fresh ticket, or ask for a longer ttlSeconds",
			now.Sub(c.ExpiresAt.Time).Round(time.Second)))
	case errors.Is(err, jwt.ErrTokenInvalidIssuer):
		return grant.Pass{}, pipe.ErrTokenInvalid.Errorf("the token is of a kind that this relay does not know: upgrade the relay")
	case err != nil || c.ID == "" || c.Instance == "":
		return grant.Pass{}, pipe.ErrTokenInvalid.Errorf("the token lacks a claim: get a ticket from the broker")
	}
	lease := c.lease()
	renewal, err := v.renewals.Load().Seal(lease)
	if err != nil {
		return grant.Pass{}, pipe.ErrTokenInvalid.Errorf("the token's grant cannot be renewed: %v", err)
	}
	return grant.Pass{
		Grant: lease.Grant, TokenID: c.ID, ValidUntil: c.ExpiresAt.Add(MaxSkew), Rules: c.rules(),
		Renewal: renewal, Renewed: c.Renewed,
	}, nil
}

func (b *brokerView) key(token *jwt.Token) (any, error) {
	id, _ := token.Header["kid"].(string)
	if key, ok := b.keys[id]; ok {
		return key, nil
	}
	return nil, errUnknownKey
}

func needsFreshTicket(err *pipe.Error) *pipe.Error {
	err.Temporary = true
	return err
}

func clockSkew(ahead time.Duration) *pipe.Error {
	direction := "ahead of"
	if ahead < 0 {
		direction = "behind"
	}
	return pipe.ErrClockSkew.Errorf("the broker's clock is %v %s the relay's, and %v is allowed: set both by NTP",
		ahead.Abs().Round(time.Second), direction, MaxSkew)
}
