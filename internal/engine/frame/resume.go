package frame

import "github.com/culvert/culvert/pipe"

// NumberStep is what a reliable message's number rises by. Broadcasts are even, and addressed messages odd.
const NumberStep = 2

// MemberAway says that a member has lost its connection, and may be back.
type MemberAway struct {
	Channel, ID uint64
	Reason      pipe.Reason
}

func (f MemberAway) Append(b []byte) []byte {
	return begin(b, TypeMemberAway).uint(f.Channel).uint(f.ID).string(string(f.Reason)).end()
}

// ParseMemberAway parses a MemberAway's body.
func ParseMemberAway(body []byte) (MemberAway, error) {
	r := reader{rest: body}
	f := MemberAway{Channel: r.uint(), ID: r.uint(), Reason: r.reason()}
	return f, r.err("MemberAway")
}

// Ack counts the whole reliable messages that have come in a membership. A relay also says how many of them, from the
// first, all their recipients have.
type Ack struct{ Channel, Received, Delivered uint64 }

func (f Ack) Append(b []byte) []byte {
	return begin(b, TypeAck).uint(f.Channel).uint(f.Received).uint(f.Delivered).end()
}

// ParseAck parses an Ack's body.
func ParseAck(body []byte) (Ack, error) {
	r := reader{rest: body}
	f := Ack{Channel: r.uint(), Received: r.uint(), Delivered: r.uint()}
	return f, r.err("Ack")
}

// Moving warns a client that its match is about to move. The client sends it back once it is connected to the next relay.
type Moving struct{ Channel uint64 }

func (f Moving) Append(b []byte) []byte { return begin(b, TypeMoving).uint(f.Channel).end() }

// ParseMoving parses a Moving's body.
func ParseMoving(body []byte) (Moving, error) {
	r := reader{rest: body}
	f := Moving{Channel: r.uint()}
	return f, r.err("Moving")
}
