package frame

import (
	"crypto/sha256"
	"math"
	"net/netip"
	"time"
)

// Pair is the relay's word on whether the client may have a direct path to a member, in one pipe.
type Pair struct {
	Channel, Member uint64
	// Active allows the path. Leaving says that it is withdrawn because the member is about to be reported gone.
	Active, Leaving bool
	// Leads is set for the one of the two that makes offers, dials, and decides which path is faster.
	Leads bool
	// Peer names the member's connection, so that one path can serve every pipe that the two connections share.
	Peer        uint64
	PeerChannel uint64
}

const (
	pairActive = 1 << iota
	pairLeads
	pairLeaving
)

func (f Pair) Append(b []byte) []byte {
	flags := bit(f.Active, pairActive) | bit(f.Leads, pairLeads) | bit(f.Leaving, pairLeaving)
	return begin(b, TypePair).uint(f.Channel).uint(f.Member).uint(flags).uint(f.Peer).uint(f.PeerChannel).end()
}

// ParsePair parses a Pair's body.
func ParsePair(body []byte) (Pair, error) {
	r := reader{rest: body}
	f := Pair{Channel: r.uint(), Member: r.uint()}
	flags := r.uint()
	f.Active, f.Leads, f.Leaving = flags&pairActive != 0, flags&pairLeads != 0, flags&pairLeaving != 0
	f.Peer, f.PeerChannel = r.uint(), r.uint()
	return f, r.err("Pair")
}

// MaxSignalSize bounds a Signal's payload.
const MaxSignalSize = 512

// Signal carries a [Note] between paired members. The relay does not read it, and vouches only for its sender.
type Signal struct {
	Channel uint64
	// Member is the recipient on the way to the relay, and the sender on the way out.
	Member  uint64
	Payload []byte
}

func (f Signal) Append(b []byte) []byte {
	return begin(b, TypeSignal).uint(f.Channel).uint(f.Member).string(string(f.Payload)).end()
}

// ParseSignal parses a Signal's body.
func ParseSignal(body []byte) (Signal, error) {
	r := reader{rest: body}
	f := Signal{Channel: r.uint(), Member: r.uint(), Payload: r.bytes()}
	if len(f.Payload) > MaxSignalSize {
		r.fail()
	}
	return f, r.err("Signal")
}

// NoteKind says what a [Note] is for. A receiver skips the kinds it does not know.
type NoteKind uint64

const (
	// NoteReady says that its sender has heard of the pair, and so takes the pipe's data on a direct path.
	NoteReady NoteKind = iota + 1
	NoteOffer
	NoteAnswer
)

// MaxCandidates is the most addresses in a note.
const MaxCandidates = 8

// Note is a Signal's payload. Only offers and answers have more than a kind.
type Note struct {
	Kind NoteKind
	// Attempt is the leader's number for an offer, which the answer repeats.
	Attempt uint64
	// Key is what a knock must show for the note's sender to answer it.
	Key         [12]byte
	Certificate [sha256.Size]byte
	Candidates  []netip.AddrPort
}

func (k NoteKind) hasCandidates() bool { return k == NoteOffer || k == NoteAnswer }

// Bytes returns the note as a Signal's payload.
func (n Note) Bytes() []byte {
	w := writer{}.uint(uint64(n.Kind))
	if n.Kind.hasCandidates() {
		w = w.uint(n.Attempt).raw(n.Key[:]).raw(n.Certificate[:]).uint(uint64(len(n.Candidates)))
		for _, candidate := range n.Candidates {
			w = w.string(string(candidate.Addr().AsSlice())).uint(uint64(candidate.Port()))
		}
	}
	return w.buf
}

// ParseNote parses a Signal's payload.
func ParseNote(payload []byte) (Note, error) {
	r := reader{rest: payload}
	n := Note{Kind: NoteKind(r.uint())}
	if !n.Kind.hasCandidates() {
		return n, r.err("Signal")
	}
	n.Attempt = r.uint()
	copy(n.Key[:], r.raw(uint64(len(n.Key))))
	copy(n.Certificate[:], r.raw(uint64(len(n.Certificate))))
	for count := r.uint(); count > 0 && !r.failed; count-- {
		addr, ok := netip.AddrFromSlice(r.bytes())
		port := r.uint()
		if !ok || port > math.MaxUint16 || len(n.Candidates) == MaxCandidates {
			r.fail()
		}
		n.Candidates = append(n.Candidates, netip.AddrPortFrom(addr.Unmap(), uint16(port)))
	}
	return n, r.err("Signal")
}

// PathReport travels on a direct path, where the two ends compare it with the way through the relay.
type PathReport struct {
	// RelayRTT is the sender's round trip to the relay.
	RelayRTT time.Duration
	// InUse is the leader's decision to use the path.
	InUse bool
}

func (f PathReport) Append(b []byte) []byte {
	return begin(b, TypePathReport).uint(uint64(f.RelayRTT.Microseconds())).flag(f.InUse).end()
}

// ParsePathReport parses a PathReport's body.
func ParsePathReport(body []byte) (PathReport, error) {
	r := reader{rest: body}
	micros := min(r.uint(), uint64(time.Minute.Microseconds()))
	f := PathReport{RelayRTT: time.Duration(micros) * time.Microsecond, InUse: r.flag()}
	return f, r.err("PathReport")
}
