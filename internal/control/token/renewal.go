package token

import (
	"errors"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// RenewalLifetime is how long after its first ticket a grant can be renewed.
const RenewalLifetime = 24 * time.Hour

const renewalAudience = "renewal"

// Why a renewal secret is refused.
var (
	ErrRenewalInvalid = errors.New("the renewal secret is not valid: send the one from the relay's reply to the join")
	ErrRenewalExpired = errors.New("the grant is over 24 hours old: ask the game server for a new ticket")
)

// Renewals makes and checks renewal secrets. Relay and broker share only the relay secret, and store nothing.
type Renewals struct {
	keys jwt.VerificationKeySet
}

// NewRenewals seals with the first of one or more relay secrets, and opens with any.
func NewRenewals(relaySecrets ...string) *Renewals {
	r := new(Renewals)
	for _, secret := range relaySecrets {
		key := Derive([]byte(secret), "renewal")
		r.keys.Keys = append(r.keys.Keys, key[:])
	}
	return r
}

// Seal returns the renewal secret of a lease.
func (r *Renewals) Seal(lease Lease) (string, error) {
	c := newClaims(lease, renewalAudience, lease.Since.Add(RenewalLifetime))
	return jwt.NewWithClaims(jwt.SigningMethodHS256, c).SignedString(r.keys.Keys[0])
}

// Open returns the lease in a renewal secret.
func (r *Renewals) Open(now time.Time, secret string) (Lease, error) {
	keys := func(*jwt.Token) (any, error) { return r.keys, nil }
	c, err := parse(now, secret, jwt.SigningMethodHS256, renewalAudience, keys)
	switch {
	case err != nil && !errors.Is(err, jwt.ErrTokenExpired):
		return Lease{}, ErrRenewalInvalid
	case err != nil || !now.Before(c.ExpiresAt.Time): // no leeway: a broker's clock set the time
		return Lease{}, ErrRenewalExpired
	}
	return c.lease(), nil
}
