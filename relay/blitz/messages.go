package blitz

import (
	"encoding/binary"
	"math"
)

// HostRegister asks for an ephemeral room.
type HostRegister struct{ MaximumClients uint16 }

// ClientJoin asks to enter a room.
type ClientJoin struct{ RoomCode []byte }

// Connected tells a host of a new client.
type Connected struct{ ClientID int32 }

// Disconnected tells a host that a client has gone, or tells that client.
type Disconnected struct{ ClientID int32 }

// HostData is Data between a host and the relay. ClientID is the target going in and the source coming out.
type HostData struct {
	ClientID int32
	Channel  Channel
	Payload  []byte
}

// ClientData is Data between a client and the relay.
type ClientData struct {
	Channel Channel
	Payload []byte
}

// Kick asks the relay to remove a client.
type Kick struct{ ClientID int32 }

// RoomCreated makes a connection a room's host.
type RoomCreated struct{ RoomCode, HostToken []byte }

// JoinSuccess makes a connection a room's client.
type JoinSuccess struct{}

// Error refuses a request, or says why the connection is closing.
type Error struct{ Code ErrorCode }

// HostClaim takes up an offer to host a persistent room, on a new connection.
type HostClaim struct{ RoomCode, ClaimToken []byte }

// HostPromoted offers a client the role of host.
type HostPromoted struct {
	RoomCode       []byte
	MaximumClients uint16
	ClaimToken     []byte
}

// HostUnavailable tells a client that its room has no host for now.
type HostUnavailable struct{}

// HostAvailable tells a client that its room has a host again.
type HostAvailable struct{}

// HostPromotionAck accepts an offer. The relay answers by closing the connection.
type HostPromotionAck struct{ RoomCode, ClaimToken []byte }

var le = binary.LittleEndian

// AppendBinary implements [encoding.BinaryAppender].
func (m HostRegister) AppendBinary(b []byte) ([]byte, error) {
	return le.AppendUint16(append(b, byte(TypeHostRegister)), m.MaximumClients), nil
}

// AppendBinary implements [encoding.BinaryAppender].
func (m ClientJoin) AppendBinary(b []byte) ([]byte, error) {
	if len(m.RoomCode) > math.MaxUint16 {
		return b, ErrTooLong
	}
	return append(le.AppendUint16(append(b, byte(TypeClientJoin)), uint16(len(m.RoomCode))), m.RoomCode...), nil
}

// AppendBinary implements [encoding.BinaryAppender].
func (m Connected) AppendBinary(b []byte) ([]byte, error) {
	return appendID(b, TypeConnected, m.ClientID), nil
}

// AppendBinary implements [encoding.BinaryAppender].
func (m Disconnected) AppendBinary(b []byte) ([]byte, error) {
	return appendID(b, TypeDisconnected, m.ClientID), nil
}

// AppendBinary implements [encoding.BinaryAppender].
func (m HostData) AppendBinary(b []byte) ([]byte, error) {
	return append(append(appendID(b, TypeData, m.ClientID), byte(m.Channel)), m.Payload...), nil
}

// AppendBinary implements [encoding.BinaryAppender].
func (m ClientData) AppendBinary(b []byte) ([]byte, error) {
	return append(append(b, byte(TypeData), byte(m.Channel)), m.Payload...), nil
}

// AppendBinary implements [encoding.BinaryAppender].
func (m Kick) AppendBinary(b []byte) ([]byte, error) { return appendID(b, TypeKick, m.ClientID), nil }

// AppendBinary implements [encoding.BinaryAppender].
func (m RoomCreated) AppendBinary(b []byte) ([]byte, error) {
	if len(m.RoomCode) > math.MaxUint8 {
		return b, ErrTooLong
	}
	return appendStrings(b, []byte{byte(TypeRoomCreated), byte(len(m.RoomCode))}, m.RoomCode, m.HostToken)
}

// AppendBinary implements [encoding.BinaryAppender].
func (JoinSuccess) AppendBinary(b []byte) ([]byte, error) {
	return append(b, byte(TypeJoinSuccess)), nil
}

// AppendBinary implements [encoding.BinaryAppender].
func (m Error) AppendBinary(b []byte) ([]byte, error) {
	return append(b, byte(TypeError), byte(m.Code)), nil
}

// AppendBinary implements [encoding.BinaryAppender].
func (m HostClaim) AppendBinary(b []byte) ([]byte, error) {
	return appendClaim(b, TypeHostClaim, m.RoomCode, m.ClaimToken)
}

// AppendBinary implements [encoding.BinaryAppender].
func (m HostPromoted) AppendBinary(b []byte) ([]byte, error) {
	if len(m.RoomCode) > math.MaxUint8 {
		return b, ErrTooLong
	}
	head := [4]byte{byte(TypeHostPromoted), byte(len(m.RoomCode))}
	le.PutUint16(head[2:], m.MaximumClients)
	return appendStrings(b, head[:], m.RoomCode, m.ClaimToken)
}

// AppendBinary implements [encoding.BinaryAppender].
func (HostUnavailable) AppendBinary(b []byte) ([]byte, error) {
	return append(b, byte(TypeHostUnavailable)), nil
}

// AppendBinary implements [encoding.BinaryAppender].
func (HostAvailable) AppendBinary(b []byte) ([]byte, error) {
	return append(b, byte(TypeHostAvailable)), nil
}

// AppendBinary implements [encoding.BinaryAppender].
func (m HostPromotionAck) AppendBinary(b []byte) ([]byte, error) {
	return appendClaim(b, TypeHostPromotionAck, m.RoomCode, m.ClaimToken)
}

func appendID(b []byte, t Type, id int32) []byte {
	return le.AppendUint32(append(b, byte(t)), uint32(id))
}

func appendClaim(b []byte, t Type, code, token []byte) ([]byte, error) {
	if len(code) > math.MaxUint16 {
		return b, ErrTooLong
	}
	head := [3]byte{byte(t)}
	le.PutUint16(head[1:], uint16(len(code)))
	return appendStrings(b, head[:], code, token)
}

// appendStrings ends a message whose head holds the code's length. All lengths come before all strings.
func appendStrings(b, head, code, token []byte) ([]byte, error) {
	if len(token) > math.MaxUint16 {
		return b, ErrTooLong
	}
	b = le.AppendUint16(append(b, head...), uint16(len(token)))
	return append(append(b, code...), token...), nil
}
