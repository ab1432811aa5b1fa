// Package pipe says what a pipe is: a named channel in a match whose members are equal. It holds the
// deliveries, permissions, limits and reasons that the broker, the relay and the SDK share.
package pipe

import "fmt"

// Delivery is the promise made about one message.
type Delivery uint8

const (
	// Reliable messages arrive once and in order, per sender and pipe, for as long as both stay members.
	Reliable Delivery = iota
	// Unreliable messages arrive at most once, in any order, and are dropped rather than delivered late.
	Unreliable
	// Sequenced messages are unreliable, and never older than one already delivered from that sender.
	Sequenced
)

// The largest payloads, in bytes.
const (
	MaxReliableSize = 1 << 20
	// MaxUnreliableSize is for sequenced messages too. It holds a video frame.
	MaxUnreliableSize = 256 << 10
	// MaxPacketPayload is the largest of those that always fits one packet. Lost parts of a larger one are
	// repaired until a deadline, and it arrives whole or not at all.
	MaxPacketPayload = 1000
)

var deliveryNames = [...]string{Reliable: "reliable", Unreliable: "unreliable", Sequenced: "sequenced"}

// ParseDelivery is the inverse of [Delivery.String].
func ParseDelivery(name string) (Delivery, error) {
	for d, known := range deliveryNames {
		if name == known {
			return Delivery(d), nil
		}
	}
	return 0, fmt.Errorf("unknown delivery %q: use reliable, unreliable or sequenced", name)
}

func (d Delivery) String() string {
	if int(d) < len(deliveryNames) {
		return deliveryNames[d]
	}
	return fmt.Sprintf("delivery(%d)", uint8(d))
}

// MaxSize is the largest payload that the delivery carries, or 0 for an unknown delivery.
func (d Delivery) MaxSize() int {
	switch d {
	case Reliable:
		return MaxReliableSize
	case Unreliable, Sequenced:
		return MaxUnreliableSize
	}
	return 0
}

// Permissions say what a member may do in a pipe.
type Permissions struct {
	Send    bool `json:"send"`
	Receive bool `json:"receive"`
	// Direct lets the member's address be revealed to other members who have it too.
	Direct bool `json:"direct"`
}
