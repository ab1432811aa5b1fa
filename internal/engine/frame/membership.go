package frame

import (
	"math"
	"time"

	"github.com/culvert/culvert/pipe"
)

// Nonce is a client's random proof that a repeated Join is its own.
type Nonce [16]byte

// Join asks to enter a pipe. The client numbers the channel, above all that it has used on the connection.
type Join struct {
	Channel uint64
	// Window is the credit that the relay starts with for reliable data to the client.
	Window uint64
	// Resuming is set with a renewed ticket. Such a join gives way to a later grant of the same player.
	Resuming bool
	// BySecret says that the token is the renewal secret of a membership that the relay holds.
	BySecret bool
	Nonce    Nonce
	Token    string
	// Signature is for the token of a room, and may be left off.
	Signature string

	// With [CanResume], Membership is the one in the last Joined, and Received counts the messages that came in it.
	// Broadcasts is the number of the client's last reliable broadcast.
	Membership, Received, Broadcasts uint64
}

func (f Join) Append(b []byte) []byte {
	w := begin(b, TypeJoin).uint(f.Channel).uint(f.Window).uint(bit(f.Resuming, 1) | bit(f.BySecret, 2)).raw(f.Nonce[:]).string(f.Token)
	if f.Membership|f.Received|f.Broadcasts != 0 {
		w = w.string(f.Signature).uint(f.Membership).uint(f.Received).uint(f.Broadcasts)
	} else if f.Signature != "" {
		w = w.string(f.Signature)
	}
	return w.end()
}

// ParseJoin parses a Join's body.
func ParseJoin(body []byte) (Join, error) {
	r := reader{rest: body}
	f := Join{Channel: r.uint(), Window: r.uint()}
	flags := r.uint()
	f.Resuming, f.BySecret = flags&1 != 0, flags&2 != 0
	copy(f.Nonce[:], r.raw(uint64(len(f.Nonce))))
	if f.Token = r.string(); r.more() {
		f.Signature = r.string()
	}
	if r.more() {
		f.Membership, f.Received, f.Broadcasts = r.uint(), r.uint(), r.uint()
	}
	return f, r.err("Join")
}

// Joined admits the client. The MemberJoined frames before it are the roster.
type Joined struct {
	Channel     uint64
	Member      uint64
	Permissions pipe.Permissions
	// Window is the credit that the client starts with for reliable data to the relay.
	Window  uint64
	Renewal string

	// With [CanResume], Membership is not 0. The relay has Received so many messages in it, and Offset bytes of the next.
	Membership, ID, Received, Offset uint64
	// Hold is how long a member may be away.
	Hold time.Duration

	// With [CanHaveRoles], these are the member's own.
	Director, Hidden bool
	Metadata         string
}

func (f Joined) Append(b []byte) []byte {
	w := begin(b, TypeJoined).uint(f.Channel).uint(f.Member).permissions(f.Permissions).uint(f.Window).string(f.Renewal)
	if f.Membership != 0 {
		w = w.uint(f.Membership).uint(f.ID).uint(f.Received).uint(f.Offset).uint(uint64(f.Hold.Milliseconds()))
	}
	if f.Director || f.Hidden || f.Metadata != "" {
		w = w.zeroIf(f.Membership == 0).uint(bit(f.Director, 1) | bit(f.Hidden, 2)).string(f.Metadata)
	}
	return w.end()
}

// ParseJoined parses a Joined's body.
func ParseJoined(body []byte) (Joined, error) {
	r := reader{rest: body}
	f := Joined{Channel: r.uint(), Member: r.uint(), Permissions: r.permissions(), Window: r.uint(), Renewal: r.string()}
	if r.more() {
		if membership := r.uint(); membership != 0 {
			f.Membership, f.ID, f.Received, f.Offset = membership, r.uint(), r.uint(), r.uint()
			f.Hold = time.Duration(min(r.uint(), math.MaxUint32)) * time.Millisecond
		}
	}
	if r.more() {
		flags := r.uint()
		f.Director, f.Hidden, f.Metadata = flags&1 != 0, flags&2 != 0, r.metadata()
	}
	return f, r.err("Joined")
}

// Leave gives up a pipe.
type Leave struct {
	Channel uint64
	// Away gives up only the channel, and leaves the membership to be resumed.
	Away bool
}

func (f Leave) Append(b []byte) []byte {
	w := begin(b, TypeLeave).uint(f.Channel)
	if f.Away {
		w = w.flag(true)
	}
	return w.end()
}

// ParseLeave parses a Leave's body.
func ParseLeave(body []byte) (Leave, error) {
	r := reader{rest: body}
	f := Leave{Channel: r.uint(), Away: r.more() && r.flag()}
	return f, r.err("Leave")
}

// Ended is a channel's last frame: it refuses a Join, confirms a Leave, or takes the pipe away.
type Ended struct {
	Channel uint64
	Cause   *pipe.Error
}

func (f Ended) Append(b []byte) []byte {
	return begin(b, TypeEnded).uint(f.Channel).cause(f.Cause).end()
}

// ParseEnded parses an Ended's body.
func ParseEnded(body []byte) (Ended, error) {
	r := reader{rest: body}
	f := Ended{Channel: r.uint(), Cause: r.cause()}
	return f, r.err("Ended")
}

// Refused says that the relay is discarding the member's messages. The pipe stays open.
type Refused struct {
	Channel uint64
	Cause   *pipe.Error
}

func (f Refused) Append(b []byte) []byte {
	return begin(b, TypeRefused).uint(f.Channel).cause(f.Cause).end()
}

// ParseRefused parses a Refused's body.
func ParseRefused(body []byte) (Refused, error) {
	r := reader{rest: body}
	f := Refused{Channel: r.uint(), Cause: r.cause()}
	return f, r.err("Refused")
}

// MemberJoined adds a member to the client's roster. Member numbers are never reused in a pipe, and rise but with [CanHaveRoles].
type MemberJoined struct {
	Channel     uint64
	Member      uint64
	Permissions pipe.Permissions
	Player      string

	// With [CanResume], ID is not 0, and stays the same when the member returns to this relay. Grant does so on any
	// relay, and is 0 for a member that cannot resume.
	ID, Grant uint64
	Away      bool
	// Sync asks for the kept messages that the member is owed, and then a Sync.
	Sync bool
	// Theirs and Yours are the numbers of each one's last broadcast that the other is not owed.
	Theirs, Yours uint64

	// With [CanHaveRoles], NoReplay says that the two members are owed nothing on another relay, and must then report a gap.
	NoReplay bool
	Metadata string
}

func (f MemberJoined) Append(b []byte) []byte {
	w := begin(b, TypeMemberJoined).uint(f.Channel).uint(f.Member).permissions(f.Permissions).string(f.Player)
	if f.ID != 0 {
		w = w.uint(f.ID).uint(f.Grant).uint(bit(f.Away, 1) | bit(f.Sync, 2) | bit(f.NoReplay, 4)).uint(f.Theirs).uint(f.Yours)
	}
	if f.Metadata != "" {
		w = w.zeroIf(f.ID == 0).string(f.Metadata)
	}
	return w.end()
}

// ParseMemberJoined parses a MemberJoined's body.
func ParseMemberJoined(body []byte) (MemberJoined, error) {
	r := reader{rest: body}
	f := MemberJoined{Channel: r.uint(), Member: r.uint(), Permissions: r.permissions(), Player: r.name()}
	if r.more() {
		if f.ID = r.uint(); f.ID != 0 {
			grant, flags := r.uint(), r.uint()
			f.Grant, f.Away, f.Sync, f.Theirs, f.Yours = grant, flags&1 != 0, flags&2 != 0, r.uint(), r.uint()
			f.NoReplay = flags&4 != 0
		}
	}
	if r.more() {
		f.Metadata = r.metadata()
	}
	return f, r.err("MemberJoined")
}

// MemberLeft removes a member from the client's roster.
type MemberLeft struct {
	Channel uint64
	Member  uint64
	Reason  pipe.Reason
}

func (f MemberLeft) Append(b []byte) []byte {
	return begin(b, TypeMemberLeft).uint(f.Channel).uint(f.Member).string(string(f.Reason)).end()
}

// ParseMemberLeft parses a MemberLeft's body.
func ParseMemberLeft(body []byte) (MemberLeft, error) {
	r := reader{rest: body}
	f := MemberLeft{Channel: r.uint(), Member: r.uint(), Reason: r.reason()}
	return f, r.err("MemberLeft")
}

// Permitted changes what a member may do. The member may be the client itself.
type Permitted struct {
	Channel     uint64
	Member      uint64
	Permissions pipe.Permissions
}

func (f Permitted) Append(b []byte) []byte {
	return begin(b, TypePermitted).uint(f.Channel).uint(f.Member).permissions(f.Permissions).end()
}

// ParsePermitted parses a Permitted's body.
func ParsePermitted(body []byte) (Permitted, error) {
	r := reader{rest: body}
	f := Permitted{Channel: r.uint(), Member: r.uint(), Permissions: r.permissions()}
	return f, r.err("Permitted")
}

// Credit lets the peer send more reliable data on a channel.
type Credit struct {
	Channel uint64
	Bytes   uint64
}

func (f Credit) Append(b []byte) []byte {
	return begin(b, TypeCredit).uint(f.Channel).uint(f.Bytes).end()
}

// ParseCredit parses a Credit's body.
func ParseCredit(body []byte) (Credit, error) {
	r := reader{rest: body}
	f := Credit{Channel: r.uint(), Bytes: r.uint()}
	return f, r.err("Credit")
}

// MaxBlocked is how many players one member may have blocked at a time.
const MaxBlocked = 1024

// Block has the relay stop or resume a sender. It names the player, so that it outlasts that player's rejoin.
type Block struct {
	Channel uint64
	Blocked bool
	Player  string
}

func (f Block) Append(b []byte) []byte {
	return begin(b, TypeBlock).uint(f.Channel).flag(f.Blocked).string(f.Player).end()
}

// ParseBlock parses a Block's body.
func ParseBlock(body []byte) (Block, error) {
	r := reader{rest: body}
	f := Block{Channel: r.uint(), Blocked: r.flag(), Player: r.name()}
	return f, r.err("Block")
}

const (
	maySend = 1 << iota
	mayReceive
	mayGoDirect
)

func (w writer) permissions(p pipe.Permissions) writer {
	return w.uint(bit(p.Send, maySend) | bit(p.Receive, mayReceive) | bit(p.Direct, mayGoDirect))
}

func (r *reader) permissions() pipe.Permissions {
	bits := r.uint()
	return pipe.Permissions{Send: bits&maySend != 0, Receive: bits&mayReceive != 0, Direct: bits&mayGoDirect != 0}
}

// Channel is the first field of every frame that belongs to a pipe.
func (f Frame) Channel() uint64 {
	r := reader{rest: f.Body}
	return r.uint()
}
