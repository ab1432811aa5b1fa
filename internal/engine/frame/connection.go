package frame

import (
	"strings"
	"time"
	"unicode"

	"github.com/culvert/culvert/pipe"
)

// The capabilities, which a simple client may lack.
const (
	CanStream = 1 << iota
	// CanJoinParts is for unreliable and sequenced messages of more than one packet.
	CanJoinParts
	// CanGoDirect is for Pair and Signal.
	CanGoDirect
	// CanSeal is for sealed datagrams.
	CanSeal
	// CanCount is for [Data.Counted].
	CanCount
	// CanResume is for memberships that outlive their connections.
	CanResume
	// CanHaveRoles is for roles: Hearing, levels, metadata, and rosters whose numbers need not rise.
	CanHaveRoles
	// CanShare is for SharedData.
	CanShare
	Capabilities = CanStream | CanJoinParts | CanGoDirect | CanSeal | CanCount | CanResume | CanHaveRoles | CanShare
)

// Hello is a client's first frame.
type Hello struct {
	MinVersion, MaxVersion uint64
	Capabilities           uint64
}

func (f Hello) Append(b []byte) []byte {
	return begin(b, TypeHello).uint(f.MinVersion).uint(f.MaxVersion).uint(f.Capabilities).end()
}

// ParseHello parses a Hello's body.
func ParseHello(body []byte) (Hello, error) {
	r := reader{rest: body}
	f := Hello{MinVersion: r.uint(), MaxVersion: r.uint(), Capabilities: r.uint()}
	return f, r.err("Hello")
}

// Welcome answers Hello with the version in force and the capabilities that both ends have.
type Welcome struct {
	Version      uint64
	Capabilities uint64
}

func (f Welcome) Append(b []byte) []byte {
	return begin(b, TypeWelcome).uint(f.Version).uint(f.Capabilities).end()
}

// ParseWelcome parses a Welcome's body.
func ParseWelcome(body []byte) (Welcome, error) {
	r := reader{rest: body}
	f := Welcome{Version: r.uint(), Capabilities: r.uint()}
	return f, r.err("Welcome")
}

// Close is the last frame of a connection.
type Close struct{ Cause *pipe.Error }

func (f Close) Append(b []byte) []byte { return begin(b, TypeClose).cause(f.Cause).end() }

// ParseClose parses a Close's body.
func ParseClose(body []byte) (Close, error) {
	r := reader{rest: body}
	f := Close{Cause: r.cause()}
	return f, r.err("Close")
}

// Ping asks the peer to say when it has read this far.
type Ping struct {
	ID uint64
	// Padded makes the packet large enough to draw a QUIC stateless reset from a restarted relay.
	Padded bool
}

var padding [32]byte

func (f Ping) Append(b []byte) []byte {
	w := begin(b, TypePing).uint(f.ID)
	if f.Padded {
		w = w.raw(padding[:])
	}
	return w.end()
}

// ParsePing parses a Ping's body.
func ParsePing(body []byte) (Ping, error) {
	r := reader{rest: body}
	f := Ping{ID: r.uint()}
	f.Padded = len(r.rest) >= len(padding)
	return f, r.err("Ping")
}

// Pong answers a Ping and all before it.
type Pong struct {
	ID uint64
	// ReadAt is when the Ping was read, on a steady clock with any origin.
	ReadAt time.Duration
	// Received counts the bytes of Data frames that a sealed path has delivered. It is left off while it is 0.
	Received uint64
}

func (f Pong) Append(b []byte) []byte {
	w := begin(b, TypePong).uint(f.ID).uint(uint64(f.ReadAt.Microseconds()))
	if f.Received != 0 {
		w = w.uint(f.Received)
	}
	return w.end()
}

// ParsePong parses a Pong's body.
func ParsePong(body []byte) (Pong, error) {
	r := reader{rest: body}
	f := Pong{ID: r.uint(), ReadAt: time.Duration(r.uint()) * time.Microsecond}
	if len(r.rest) > 0 {
		f.Received = r.uint()
	}
	return f, r.err("Pong")
}

const (
	maxReasonSize  = 64
	maxMessageSize = 1024
	maxRetryAfter  = time.Hour
)

func (w writer) cause(e *pipe.Error) writer {
	return w.string(string(e.Reason)).flag(e.Temporary).uint(uint64(e.RetryAfter.Milliseconds())).
		string(printable(e.Message))
}

func (r *reader) cause() *pipe.Error {
	return &pipe.Error{
		Reason:     r.reason(),
		Temporary:  r.flag(),
		RetryAfter: time.Duration(min(r.uint(), uint64(maxRetryAfter.Milliseconds()))) * time.Millisecond,
		Message:    printable(r.string()),
		Remote:     true,
	}
}

func (r *reader) reason() pipe.Reason {
	s := r.string()
	if s == "" || len(s) > maxReasonSize || strings.Trim(s, "abcdefghijklmnopqrstuvwxyz0123456789_") != "" {
		r.fail()
	}
	return pipe.Reason(s)
}

// printable makes a message short and safe to show in a terminal or a log.
func printable(message string) string {
	message = strings.ToValidUTF8(message[:min(len(message), maxMessageSize)], "")
	return strings.Map(func(c rune) rune {
		if unicode.IsControl(c) {
			return ' '
		}
		return c
	}, message)
}
