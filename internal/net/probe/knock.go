package probe

const (
	knockPrefix      = "\x0cCVP"
	knockReplyPrefix = "\x0dCVP"
)

// Knock is what one player sends to an address where another may be.
type Knock struct {
	// Key is the recipient's, which only a player that the relay introduced can know.
	Key Tag
	// Challenge differs for each address, so that only someone who receives at that address can reply.
	Challenge Tag
}

// Bytes returns the packet.
func (k Knock) Bytes() []byte {
	return append(append([]byte(knockPrefix), k.Key[:]...), k.Challenge[:]...)
}

// Reply returns the packet that gives the challenge back.
func (k Knock) Reply() []byte { return append([]byte(knockReplyPrefix), k.Challenge[:]...) }

// ParseKnock reports whether a packet is a knock.
func ParseKnock(packet []byte) (Knock, bool) {
	key, ok := parse(packet, knockPrefix)
	if !ok || len(packet) < Size+len(Tag{}) {
		return Knock{}, false
	}
	return Knock{Key: key, Challenge: Tag(packet[Size:])}, true
}

// ParseKnockReply reports whether a packet is the reply to a knock, and with which challenge.
func ParseKnockReply(packet []byte) (Tag, bool) { return parse(packet, knockReplyPrefix) }
