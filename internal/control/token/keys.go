package token

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
)

// GenerateKey returns a new signing key.
func GenerateKey() ed25519.PrivateKey {
	seed := make([]byte, ed25519.SeedSize)
	_, _ = rand.Read(seed) // never fails
	return ed25519.NewKeyFromSeed(seed)
}

// EncodeKey writes a signing key as PKCS #8 in PEM, as OpenSSL does.
func EncodeKey(key ed25519.PrivateKey) []byte {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		panic(err) // only for a type of key that x509 does not know
	}
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
}

// ParseKeys reads one or more signing keys in PEM.
func ParseKeys(text []byte) ([]ed25519.PrivateKey, error) {
	var keys []ed25519.PrivateKey
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		parsed, err := x509.ParsePKCS8PrivateKey(block.Bytes)
		key, ok := parsed.(ed25519.PrivateKey)
		if err != nil || !ok {
			return nil, fmt.Errorf("the %q block is not an Ed25519 private key: make one with culvert keygen", block.Type)
		}
		keys = append(keys, key)
	}
	if len(keys) < bytes.Count(text, []byte("-----BEGIN")) { // pem skips it, and the next key would sign
		return nil, errors.New(`a PEM block is damaged: copy each key whole, with its BEGIN and END lines, and with line ends in place of any \n`)
	}
	if len(keys) == 0 {
		return nil, errors.New("no key in PEM form: make one with culvert keygen")
	}
	return keys, nil
}

// KeySet is a JSON Web Key Set (RFC 7517).
type KeySet struct {
	Keys []Key `json:"keys"`
}

// Key is a public key as a JSON Web Key (RFC 8037).
type Key struct {
	Type      string `json:"kty"`
	Curve     string `json:"crv"`
	X         string `json:"x"`
	ID        string `json:"kid"`
	Use       string `json:"use"`
	Algorithm string `json:"alg"`
}

// publicKey names the key by its RFC 7638 thumbprint, on which brokers agree without talking.
func publicKey(key ed25519.PrivateKey) Key {
	x := base64.RawURLEncoding.EncodeToString(key.Public().(ed25519.PublicKey))
	thumbprint := sha256.Sum256([]byte(`{"crv":"Ed25519","kty":"OKP","x":"` + x + `"}`))
	id := base64.RawURLEncoding.EncodeToString(thumbprint[:])
	return Key{Type: "OKP", Curve: "Ed25519", X: x, ID: id, Use: "sig", Algorithm: "EdDSA"}
}

// byID skips keys of kinds that this version does not know.
func (s KeySet) byID() map[string]ed25519.PublicKey {
	keys := make(map[string]ed25519.PublicKey, len(s.Keys))
	for _, key := range s.Keys {
		x, err := base64.RawURLEncoding.DecodeString(key.X)
		if err == nil && key.Curve == "Ed25519" && len(x) == ed25519.PublicKeySize {
			keys[key.ID] = x
		}
	}
	return keys
}

// IdentitySeed is what the TLS key of a broker with this identity key derives from.
func IdentitySeed(identity ed25519.PrivateKey) []byte {
	seed := Derive(identity.Seed(), "broker identity")
	return seed[:]
}

// Derive returns the key for one purpose of a secret. It tells nothing of the secret or its other keys.
func Derive(secret []byte, purpose string) [32]byte {
	key, err := hkdf.Key(sha256.New, secret, nil, "culvert "+purpose, 32)
	if err != nil {
		panic(err) // only for a length that SHA-256 cannot give
	}
	return [32]byte(key)
}
