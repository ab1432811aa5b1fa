// Package guestlist is what a player who hosts a pipe has in place of signed tokens: the tokens that the game
// server has told it to expect.
package guestlist

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"maps"
	"sync"
	"time"

	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/pipe"
)

const (
	// patience is how long a token may be ahead of the news of it. It is under the hub's join timeout.
	patience = 3 * time.Second
	// renewalLifetime is the same as a broker's.
	renewalLifetime = 24 * time.Hour
	maxEntries      = 1 << 14
)

// List is safe for concurrent use. The zero value is empty.
type List struct {
	mu      sync.Mutex
	entries map[[sha256.Size]byte]entry // by hash, so that the time a lookup takes tells nothing of a token
	added   chan struct{}               // nil unless someone waits
	lastID  uint64
}

type entry struct {
	pass grant.Pass
	// renews is set for a renewal secret, which works any number of times.
	renews bool
}

// isForgettable keeps a dead token's hash for a day, so that late news of it cannot revive it or undo a kick.
func (e entry) isForgettable(now time.Time) bool {
	if e.renews {
		return now.After(e.pass.ValidUntil)
	}
	return now.After(e.pass.ValidUntil.Add(renewalLifetime))
}

// Add makes a token good for a grant, which gets its ID here.
func (l *List) Add(now time.Time, token string, g grant.Grant, ttl time.Duration) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.entries == nil {
		l.entries = map[[sha256.Size]byte]entry{}
	}
	maps.DeleteFunc(l.entries, func(_ [sha256.Size]byte, e entry) bool { return e.isForgettable(now) })
	key := sha256.Sum256([]byte(token))
	if _, known := l.entries[key]; known {
		return nil // news that comes twice must not make a spent token new
	}
	if len(l.entries) >= maxEntries {
		return pipe.ErrLimitReached.Errorf("an owner takes about %d tokens a day: issue fewer", maxEntries/2)
	}
	g.ID = l.rise(now)
	l.entries[key] = entry{pass: grant.Pass{Grant: g, TokenID: rand.Text(), ValidUntil: now.Add(ttl), Renewal: rand.Text()}}
	if l.added != nil {
		close(l.added)
		l.added = nil
	}
	return nil
}

// Mark returns a point that is after every grant so far, and before every later one.
func (l *List) Mark(now time.Time) uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.rise(now)
}

func (l *List) rise(now time.Time) uint64 {
	l.lastID = grant.Rise(now, l.lastID)
	return l.lastID
}

// Verify waits a little for a token that it does not know, since a member can arrive before the news of it.
func (l *List) Verify(ctx context.Context, token string) (grant.Pass, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		pass, added := l.find(time.Now(), token)
		switch {
		case added == nil && time.Now().After(pass.ValidUntil):
			return grant.Pass{}, pipe.ErrTokenExpired.Errorf("the token was not used in time: ask for a new ticket")
		case added == nil:
			return pass, nil
		}
		select {
		case <-added:
		case <-ctx.Done():
			return grant.Pass{}, pipe.ErrTokenInvalid.Errorf(
				"the owner does not know the token: the game server must give it to the owner too")
		}
	}
}

// find returns the token's pass, or else a channel that closes when it is worth looking again.
func (l *List) find(now time.Time, token string) (_ grant.Pass, added <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e, known := l.entries[sha256.Sum256([]byte(token))]
	if !known {
		if l.added == nil {
			l.added = make(chan struct{})
		}
		return grant.Pass{}, l.added
	}
	renewal := sha256.Sum256([]byte(e.pass.Renewal))
	if _, started := l.entries[renewal]; !started && !now.After(e.pass.ValidUntil) {
		lasting := e.pass
		lasting.ValidUntil = now.Add(renewalLifetime)
		l.entries[renewal] = entry{pass: lasting, renews: true}
	}
	if e.renews && !now.After(e.pass.ValidUntil) {
		// Each use is a token of its own, which the hub need not remember.
		e.pass.TokenID, e.pass.ValidUntil = rand.Text(), now.Add(time.Minute)
	}
	return e.pass, nil
}
