// Package token signs and checks the two JWTs that carry a grant: the token that a broker issues for one run
// of one relay, and the renewal secret that the relay hands to whoever spends it.
package token

import (
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/pipe"
)

const (
	// MaxSkew is how far a broker's clock may be from a relay's.
	MaxSkew = 30 * time.Second
	// MaxSize bounds a token or renewal secret. The longest names, all escaped, fit with the most metadata and rules.
	MaxSize = 8 << 10

	issuer = "culvert"
	// roleIssuer marks what has a role or a rule on hearing. A relay or broker that would ignore those refuses this issuer.
	roleIssuer = "culvert/2"
)

// Lease is a grant and the time of its first ticket, from which renewal is limited.
type Lease struct {
	grant.Grant
	Since time.Time
	// A token carries these, and a renewal secret does not.
	Rules   grant.Rules
	Renewed bool
}

// claims are those of both kinds of JWT. The subject is the player.
type claims struct {
	jwt.RegisteredClaims
	pipe.Permissions
	App            string `json:"app"`
	Match          string `json:"match"`
	Instance       string `json:"inst"`
	Generation     uint64 `json:"gen"`
	Pipe           string `json:"pipe"`
	Grant          uint64 `json:"grant"`
	Since          int64  `json:"since"`
	BytesPerSecond int    `json:"bps,omitempty"`
	Participant    uint64 `json:"seat,omitempty"` // released tokens and records have this name for it
	StayInRegion   bool   `json:"stay,omitempty"`
	Renewed        bool   `json:"renewed,omitempty"`
	Rules          []rule `json:"rules,omitempty"`

	Hearing  pipe.Hearing `json:"hearing,omitempty"`
	Hidden   bool         `json:"hidden,omitempty"`
	Metadata []byte       `json:"meta,omitempty"` // in base64, since escapes could make text six times as long
	Loudest  int          `json:"loudest,omitempty"`
	Director bool         `json:"director,omitempty"`
}

// rule is a [grant.Rule] without the names that the claims already hold.
type rule struct {
	Effect   grant.Effect `json:"effect"`
	AllPipes bool         `json:"all,omitempty"`
	Allow    bool         `json:"allow,omitempty"`
	Hearing  pipe.Hearing `json:"hearing,omitempty"`
	At       uint64       `json:"at"`
}

func (c *claims) rules() grant.Rules {
	var rules grant.Rules
	for _, r := range c.Rules {
		whole := grant.Rule{Player: c.Subject, Pipe: c.Pipe, Effect: r.Effect, Allow: r.Allow, Hearing: r.Hearing, At: r.At}
		if r.AllPipes {
			whole.Pipe = ""
		}
		rules.List = append(rules.List, whole)
	}
	return rules
}

func newClaims(lease Lease, audience string, expires time.Time) *claims {
	issuedBy := issuer
	if lease.HasRole() || lease.Rules.ChangeHearing() {
		issuedBy = roleIssuer
	}
	return &claims{
		RegisteredClaims: jwt.RegisteredClaims{
			Issuer:    issuedBy,
			Subject:   lease.Player,
			Audience:  jwt.ClaimStrings{audience},
			ExpiresAt: jwt.NewNumericDate(expires),
		},
		Permissions:    lease.Permissions,
		App:            lease.Match.App,
		Match:          lease.Match.Name,
		Instance:       lease.Match.Instance,
		Generation:     lease.Match.Generation,
		Pipe:           lease.Pipe,
		Grant:          lease.ID,
		Since:          lease.Since.Unix(),
		BytesPerSecond: lease.BytesPerSecond,
		Participant:    lease.Participant,
		StayInRegion:   lease.Match.StayInRegion,
		Hearing:        lease.Hearing,
		Hidden:         lease.Hidden,
		Metadata:       []byte(lease.Metadata),
		Loudest:        lease.Loudest,
		Director:       lease.Director,
	}
}

func (c *claims) lease() Lease {
	return Lease{Since: time.Unix(c.Since, 0), Grant: grant.Grant{
		ID: c.Grant,
		Match: grant.Match{
			App: c.App, Name: c.Match, Instance: c.Instance, Generation: c.Generation, StayInRegion: c.StayInRegion,
		},
		Pipe:           c.Pipe,
		Player:         c.Subject,
		Permissions:    c.Permissions,
		BytesPerSecond: c.BytesPerSecond,
		Participant:    c.Participant,
		Role: pipe.Role{
			Hearing: c.Hearing, Hidden: c.Hidden, Metadata: string(c.Metadata), Loudest: c.Loudest, Director: c.Director,
		},
	}}
}

// parse turns on the checks that the library leaves off. It returns the claims even with an error, and they
// are then fit only for choosing the words of a refusal.
func parse(now time.Time, text string, method jwt.SigningMethod, audience string, key jwt.Keyfunc) (*claims, error) {
	c := new(claims)
	if len(text) > MaxSize {
		return c, jwt.ErrTokenMalformed
	}
	_, err := jwt.ParseWithClaims(text, c, key,
		jwt.WithValidMethods([]string{method.Alg()}),
		jwt.WithStrictDecoding(),
		jwt.WithAudience(audience),
		jwt.WithExpirationRequired(),
		jwt.WithIssuedAt(),
		jwt.WithLeeway(MaxSkew),
		jwt.WithTimeFunc(func() time.Time { return now }),
	)
	if err == nil && c.Issuer != issuer && c.Issuer != roleIssuer {
		err = errors.Join(jwt.ErrTokenInvalidClaims, jwt.ErrTokenInvalidIssuer)
	}
	return c, err
}

// Signer issues tokens.
type Signer struct {
	key    ed25519.PrivateKey
	public KeySet
}

// NewSigner signs with the first of one or more keys, and publishes them all.
func NewSigner(keys []ed25519.PrivateKey) *Signer {
	signer := &Signer{key: keys[0]}
	for _, key := range keys {
		signer.public.Keys = append(signer.public.Keys, publicKey(key))
	}
	return signer
}

// Keys returns the public keys.
func (s *Signer) Keys() KeySet { return s.public }

// Sign returns a token for one run of one relay.
func (s *Signer) Sign(now time.Time, lease Lease, run string, expires time.Time) (string, error) {
	c := newClaims(lease, run, expires)
	c.ID, c.Renewed = rand.Text(), lease.Renewed
	for _, r := range lease.Rules.List {
		c.Rules = append(c.Rules, rule{Effect: r.Effect, AllPipes: r.Pipe == "", Allow: r.Allow, Hearing: r.Hearing, At: r.At})
	}
	c.IssuedAt = jwt.NewNumericDate(now)
	token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, c)
	token.Header["kid"] = s.public.Keys[0].ID
	return token.SignedString(s.key)
}
