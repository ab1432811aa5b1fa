package api

// ErrNoBroker refuses a room's ticket request, because its relay runs without a broker.
const ErrNoBroker Reason = "no_broker"

// RoomTokenRequest is the body of POST /rooms/{code}/tickets, on a relay's room API. The reply is a [TokenReply].
type RoomTokenRequest struct {
	Members []RoomMember `json:"members"`
	// TTLSeconds is how long the tickets can wait to be used. Zero means [DefaultTTL].
	TTLSeconds int `json:"ttlSeconds,omitempty"`
}

// RoomMember asks for a ticket for someone in a room, which lasts as long as that stay in the room.
type RoomMember struct {
	Member
	// VirtualClientID is the client's id in the room. Zero means the host.
	VirtualClientID int32 `json:"virtualClientId,omitempty"`
}

// RoomDetails are what a listed room says of itself.
type RoomDetails struct {
	DisplayName          string            `json:"displayName"`
	MaximumClients       int               `json:"maximumClients"`
	ConnectedClientCount int               `json:"connectedClientCount"`
	Metadata             map[string]string `json:"metadata"`
}
