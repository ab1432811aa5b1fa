// Package roomkey makes a room's tickets and host token useless to whoever reads them off the network, since rooms
// are not encrypted. A player announces a public key as it enters a room, and signs each join of the room's pipes
// and each request that could let someone into them. docs/room-protocol.md has the formats.
package roomkey

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/culvert/culvert/internal/util/replay"
)

const (
	// MessageType begins the room message that announces a key. Blitz Relay ignores it.
	MessageType = 0x40
	// Header carries a request's counter and signature.
	Header = "Culvert-Signature"

	scalarSize = 32
)

// The process has one key, so that a room and a pipe client need no introduction. It never leaves memory.
var (
	privateKey = sync.OnceValue(func() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) })
	requests   atomic.Uint64
)

// must is for calls that fail only on a wrong curve.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Announcement is the room message that names this process's key.
func Announcement() []byte {
	return append([]byte{MessageType}, must(x509.MarshalPKIXPublicKey(&privateKey().PublicKey))...)
}

// Request is what a host's signature covers. Player and Pipe are empty where the route has none.
type Request struct {
	HostToken, Player, Pipe string
	Body                    []byte
}

func (r Request) digest(counter uint64) [sha256.Size]byte {
	return sha256.Sum256(fmt.Appendf(nil, "culvert request\n%s\n%d\n%s\n%s\n%s", r.HostToken, counter, r.Player, r.Pipe, r.Body))
}

func joinDigest(token string) [sha256.Size]byte {
	return sha256.Sum256([]byte("culvert join\n" + token))
}

// SignJoin returns the signature that lets this process spend a token.
func SignJoin(token string) string { return sign(joinDigest(token)) }

// SignRequest returns the value of [Header].
func SignRequest(request Request) string {
	counter := requests.Add(1)
	return fmt.Sprint(counter, " ", sign(request.digest(counter)))
}

// sign writes r and s side by side, which is the only form that browsers have.
func sign(digest [sha256.Size]byte) string {
	r, s, err := ecdsa.Sign(rand.Reader, privateKey(), digest[:])
	return fmt.Sprintf("%064x%064x", must(r, err), s)
}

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
