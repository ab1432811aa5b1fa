package hub

import (
	"crypto/subtle"
	"time"

	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/engine/frame"
)

// spentTokens remembers each used token until it can no longer verify, so its size follows the broker's rate.
type spentTokens struct {
	nonces map[string]frame.Nonce // by token id
	// byMinute holds the ids by the Unix minute in which they expire. Tokens live an hour at most, so it is short.
	byMinute map[int64][]string
	swept    int64
}

func unixMinute(t time.Time) int64 { return t.Unix() / 60 }

// usable reports whether the token is unused, or was used with this nonce, by a client that missed the reply.
func (s *spentTokens) usable(now time.Time, id string, nonce frame.Nonce) bool {
	s.sweep(unixMinute(now))
	first, used := s.nonces[id]
	return !used || subtle.ConstantTimeCompare(first[:], nonce[:]) == 1
}

func (s *spentTokens) holds(id string) bool {
	_, used := s.nonces[id]
	return used
}

func (s *spentTokens) add(pass grant.Pass, nonce frame.Nonce) {
	if s.nonces == nil {
		s.nonces, s.byMinute = map[string]frame.Nonce{}, map[int64][]string{}
	}
	if !s.holds(pass.TokenID) {
		s.nonces[pass.TokenID] = nonce
		minute := unixMinute(pass.ValidUntil)
		s.byMinute[minute] = append(s.byMinute[minute], pass.TokenID)
	}
}

func (s *spentTokens) sweep(now int64) {
	if now == s.swept {
		return
	}
	s.swept = now
	for minute, ids := range s.byMinute {
		// A whole spare minute covers a token that was verified just before it expired.
		if minute+1 < now {
			for _, id := range ids {
				delete(s.nonces, id)
			}
			delete(s.byMinute, minute)
		}
	}
}
