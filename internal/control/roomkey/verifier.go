package roomkey

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/culvert/culvert/internal/net/replay"
)

// maxKeySize bounds what a connection with no room can make a relay keep.
const maxKeySize = 512

// Verifier checks one player's signatures. It is safe for concurrent use. A nil Verifier is that of a player who
// announced no key, as Blitz Relay's transports do not, and accepts anything.
type Verifier struct {
	key []byte // parsed at each use, which spares the players who never use pipes

	mu       sync.Mutex
	requests replay.Filter
}

// NewVerifier takes an announcement. If that holds no usable key, nothing verifies.
func NewVerifier(announcement []byte) *Verifier {
	return &Verifier{key: slices.Clone(announcement[1:min(len(announcement), maxKeySize)])}
}

// VerifyJoin reports whether the player signed the token.
func (v *Verifier) VerifyJoin(token, signature string) bool {
	return v == nil || v.verify(joinDigest(token), signature)
}

// VerifyRequest reports whether the player signed the request, and it has not been made before.
func (v *Verifier) VerifyRequest(request Request, header string) bool {
	if v == nil {
		return true
	}
	digits, signature, _ := strings.Cut(header, " ")
	counter, err := strconv.ParseUint(digits, 10, 64)
	if err != nil || !v.verify(request.digest(counter), signature) {
		return false
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.requests.Accept(counter)
}

func (v *Verifier) verify(digest [sha256.Size]byte, signature string) bool {
	parsed, _ := x509.ParsePKIXPublicKey(v.key)
	key, usable := parsed.(*ecdsa.PublicKey)
	rs, err := hex.DecodeString(signature)
	if !usable || key.Curve != elliptic.P256() || err != nil || len(rs) != 2*scalarSize {
		return false
	}
	return ecdsa.Verify(key, digest[:], new(big.Int).SetBytes(rs[:scalarSize]), new(big.Int).SetBytes(rs[scalarSize:]))
}
