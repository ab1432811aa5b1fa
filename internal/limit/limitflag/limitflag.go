// Package limitflag names the limits. It stands apart from its parent because a game that hosts a pipe reports some too.
package limitflag

// Each limit is named after its flag.
const (
	Connections           = "max-pipe-connections"
	ConnectionsPerAddress = "max-connections-per-address"
	Handshakes            = "max-handshakes"
	HandshakesPerAddress  = "max-handshakes-per-address"
	HandshakesPerSecond   = "max-handshakes-per-second"
	RoomConnections       = "room-max-connections"
	Rooms                 = "max-rooms"
	AppShare              = "max-app-share"

	Members                  = "max-members-per-pipe"
	Pipes                    = "max-pipes-per-connection"
	Streams                  = "max-streams-per-connection"
	BytesPerSecond           = "max-member-bytes-per-second"
	QueuedBytes              = "max-queued-bytes"
	QueuedBytesPerConnection = "max-queued-bytes-per-connection"

	HTTPConnections           = "max-http-connections"
	HTTPConnectionsPerAddress = "max-http-connections-per-address"
	HTTPHandshakesPerSecond   = "max-http-handshakes-per-second"
	HeaderBytes               = "max-http-header-bytes"
	BodyBytes                 = "max-http-body-bytes"
	HTTPTimeout               = "http-timeout"
)

// Refused is told the name of each limit that turns something away. It must not block, and may be nil.
type Refused func(limit string)

// By reports one refusal.
func (r Refused) By(limit string) {
	if r != nil {
		r(limit)
	}
}
