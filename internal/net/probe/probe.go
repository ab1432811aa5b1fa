// Package probe is the wire format of the small packets that share a port with QUIC: latency probes, which
// docs/region-protocol.md describes, and the address requests and knocks of docs/direct-protocol.md.
package probe

// Path is where a relay's WebSocket port answers probes.
const Path = "/v1/probe"

// The first bytes are in a range that QUIC, STUN, DTLS and RTP all leave free (RFC 9443). They differ so that a
// forged sender cannot set two relays answering each other.
const (
	requestPrefix = "\x08CVP"
	replyPrefix   = "\x09CVP"
)

// Size is the length of a reply, and the least length of a request.
const Size = len(requestPrefix) + len(Tag{})

// Tag is chosen by the client, and comes back unchanged.
type Tag [12]byte

// Request returns the packet that asks for the tag.
func (t Tag) Request() []byte { return append([]byte(requestPrefix), t[:]...) }

// Reply returns the packet that gives the tag back.
func (t Tag) Reply() []byte { return append([]byte(replyPrefix), t[:]...) }

// ParseRequest reports whether a packet is a request.
func ParseRequest(packet []byte) (Tag, bool) { return parse(packet, requestPrefix) }

// ParseReply reports whether a packet is a reply.
func ParseReply(packet []byte) (Tag, bool) { return parse(packet, replyPrefix) }

// parse ignores what follows the tag, which leaves a later version room.
func parse(packet []byte, prefix string) (Tag, bool) {
	if len(packet) < Size || string(packet[:len(prefix)]) != prefix {
		return Tag{}, false
	}
	return Tag(packet[len(prefix):]), true
}
