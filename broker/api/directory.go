package api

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
