// Package blitz reads and writes the messages of Blitz Relay 1.4's room protocol.
//
// Each message is a struct. Parse fills it without allocating, so its byte slices point into the input.
// AppendBinary writes it onto the caller's buffer, or into a new one if that is nil. Neither judges values: a
// capacity of 0 or an unknown channel is well formed, and is the relay's to refuse.
package blitz

import (
	"errors"
	"fmt"
	"time"
)

// Type is a message's first byte.
type Type uint8

// The types. Data has two forms, and only the connection's role tells which it uses.
const (
	TypeHostRegister Type = iota + 1
	TypeClientJoin
	TypeConnected
	TypeDisconnected
	TypeData
	TypeKick
	TypeRoomCreated
	TypeJoinSuccess
	TypeError
	TypeHostClaim
	TypeHostPromoted
	TypeHostUnavailable
	TypeHostAvailable
	TypeHostPromotionAck
)

// TypeOf returns a message's type, or 0 for an empty message.
func TypeOf(message []byte) Type {
	if len(message) == 0 {
		return 0
	}
	return Type(message[0])
}

// Channel is the delivery that Data asks for. It must travel in the matching LiteNetLib mode.
type Channel uint8

// The channels, in the modes ReliableOrdered, Unreliable and Sequenced.
const (
	Reliable Channel = iota
	Unreliable
	UnreliableSequenced
)

const (
	// AllClients is the client id with which a host broadcasts.
	AllClients int32 = -1

	// A room code is CodeLength characters of CodeAlphabet. A relay matches it in any ASCII case.
	CodeAlphabet = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"
	CodeLength   = 8
	// TokenLength is the number of upper-case hex digits in a host token or a claim token.
	TokenLength = 32
	// ClaimLifetime is how long a claim token lasts from its offer.
	ClaimLifetime = 10 * time.Second

	// HostDataHeaderSize and ClientDataHeaderSize count the bytes before the payload in each form of Data.
	HostDataHeaderSize   = 6
	ClientDataHeaderSize = 2
)

// ErrorCode is what an Error message carries. It is a Go error too.
type ErrorCode uint8

// The codes. Only ErrRoomClosed and ErrHostRemoved end the connection.
const (
	ErrRoomNotFound ErrorCode = iota + 1
	ErrRoomFull
	ErrRoomExists
	ErrInvalidHostClaim
	ErrRoomClosed
	ErrInvalidMaximumClients
	ErrHostRemoved
	ErrUnknown ErrorCode = 0xFF
)

var errorTexts = map[ErrorCode]string{
	ErrRoomNotFound:          "no room has that code",
	ErrRoomFull:              "the room is full",
	ErrRoomExists:            "the room exists already",
	ErrInvalidHostClaim:      "the claim to be host is wrong, spent or too late",
	ErrRoomClosed:            "the room was deleted",
	ErrInvalidMaximumClients: "a room holds 1 to 65535 clients",
	ErrHostRemoved:           "the operator removed the host",
	ErrUnknown:               "the relay refused, perhaps for being full",
}

func (c ErrorCode) Error() string {
	if text, known := errorTexts[c]; known {
		return text
	}
	return fmt.Sprintf("relay error %#02x", uint8(c))
}

var (
	// ErrMalformed is Parse's error: the input is of another type or the wrong size. The message is then zero.
	ErrMalformed = errors.New("blitz: malformed message")
	// ErrTooLong is AppendBinary's error: a string does not fit its length field. The buffer is then unchanged.
	ErrTooLong = errors.New("blitz: a room code or token is too long for its length field")
)
