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

// ErrUnknownRoom says that no live relay holds a room code.
const ErrUnknownRoom Reason = "unknown_room"

// RoomLocation answers GET /v1/rooms/{code}.
type RoomLocation struct {
	// Code is in upper case.
	Code  string    `json:"code"`
	Relay RoomRelay `json:"relay"`
}

// RoomRelay is the relay that a room is on.
type RoomRelay struct {
	ID     string `json:"id"`
	Region string `json:"region"`
	// Address is the host and UDP port to join at.
	Address string `json:"address"`
	// APIURL is its room API, unless that is off.
	APIURL string `json:"apiUrl,omitempty"`
	// WebURL is the WebSocket that browsers join at, unless that is off.
	WebURL string `json:"webUrl,omitempty"`
}

// RoomList answers GET /v1/rooms, in order of code. Next, if set, is the "after" of the next page: only its absence
// ends the list, as a page can be short or empty.
type RoomList struct {
	Rooms []ListedRoom `json:"rooms"`
	Next  string       `json:"next,omitempty"`
}

// ListedRoom is where a room is, and what it says of itself.
type ListedRoom struct {
	RoomLocation
	RoomDetails
}
