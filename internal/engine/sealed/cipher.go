package sealed

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/binary"
)

const (
	// suite is RFC 9605's AES_128_CTR_HMAC_SHA256_80.
	suite     = 1
	nonceSize = 12
	tagSize   = 10
)

// aead is that suite under one key. It is small, because most of what a datagram costs a relay is fetching its
// recipient's state from memory.
type aead struct {
	block  cipher.Block
	macKey [sha256.Size]byte
	salt   [nonceSize]byte

	// These are fields so that they stay off the heap. The counter block begins with the nonce.
	counter, keystream [aes.BlockSize]byte
}

// derive follows section 4.4.2 of the RFC.
func derive(secret []byte, keyID uint64) aead {
	label := string(binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint64(nil, keyID), suite))
	// These fail only for sizes other than the ones here.
	key, _ := hkdf.Key(sha256.New, secret, nil, "SFrame 1.0 Secret key "+label, 48)
	salt, _ := hkdf.Key(sha256.New, secret, nil, "SFrame 1.0 Secret salt "+label, nonceSize)
	block, _ := aes.NewCipher(key[:16])
	return aead{block: block, macKey: [sha256.Size]byte(key[16:]), salt: [nonceSize]byte(salt)}
}

func (a *aead) setCounter(counter uint64) {
	copy(a.counter[:], a.salt[:])
	binary.BigEndian.PutUint64(a.counter[4:], binary.BigEndian.Uint64(a.salt[4:])^counter)
}

// crypt is counter mode by hand, since cipher.NewCTR allocates for each message.
func (a *aead) crypt(text []byte) {
	for n := uint32(0); len(text) > 0; n++ {
		binary.BigEndian.PutUint32(a.counter[nonceSize:], n)
		a.block.Encrypt(a.keystream[:], a.counter[:])
		text = text[subtle.XORBytes(text, text, a.keystream[:]):]
	}
}

var innerPad, outerPad = [sha256.BlockSize]byte(bytes.Repeat([]byte{0x36}, 64)), [sha256.BlockSize]byte(bytes.Repeat([]byte{0x5c}, 64))

// tag takes the associated data and the ciphertext together. It is RFC 2104's HMAC on the stack, since crypto/hmac
// keeps 600 bytes for a key, and fetching those takes longer than hashing the key again.
func (a *aead) tag(message []byte, associated int) [sha256.Size]byte {
	var buf [2 * sha256.BlockSize]byte
	prefix := append(buf[:0], innerPad[:]...)
	subtle.XORBytes(prefix, prefix, a.macKey[:])
	for _, length := range [...]int{associated, len(message) - associated, tagSize} {
		prefix = binary.BigEndian.AppendUint64(prefix, uint64(length))
	}
	inner := sha256.New()
	inner.Write(append(prefix, a.counter[:nonceSize]...))
	inner.Write(message)

	outer := append(buf[:0], outerPad[:]...)
	subtle.XORBytes(outer, outer, a.macKey[:])
	return sha256.Sum256(inner.Sum(outer))
}

// seal encrypts in place what follows the associated data, and appends the tag.
func (a *aead) seal(counter uint64, message []byte, associated int) []byte {
	a.setCounter(counter)
	a.crypt(message[associated:])
	tag := a.tag(message, associated)
	return append(message, tag[:tagSize]...)
}

// open decrypts in place, if the message is authentic.
func (a *aead) open(counter uint64, message []byte, associated int) (text []byte, ok bool) {
	a.setCounter(counter)
	end := len(message) - tagSize
	if tag := a.tag(message[:end], associated); !hmac.Equal(tag[:tagSize], message[end:]) {
		return nil, false
	}
	a.crypt(message[associated:end])
	return message[associated:end], true
}
