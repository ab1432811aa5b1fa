package frame

// PathID names a connection's sealed path.
type PathID [8]byte

// PathKeys gives a client its sealed path.
type PathKeys struct {
	Path   PathID
	Secret [32]byte
}

func (f PathKeys) Append(b []byte) []byte {
	return begin(b, TypePathKeys).raw(f.Path[:]).raw(f.Secret[:]).end()
}

// ParsePathKeys parses a PathKeys's body.
func ParsePathKeys(body []byte) (f PathKeys, _ error) {
	r := reader{rest: body}
	copy(f.Path[:], r.raw(uint64(len(f.Path))))
	copy(f.Secret[:], r.raw(uint64(len(f.Secret))))
	return f, r.err("PathKeys")
}

// Challenge is sent by a relay to an address that it has yet to hear an answer from. The client sends it back.
type Challenge [8]byte

func (f Challenge) Append(b []byte) []byte { return begin(b, TypeChallenge).raw(f[:]).end() }

// ParseChallenge parses a Challenge's body.
func ParseChallenge(body []byte) (f Challenge, _ error) {
	r := reader{rest: body}
	copy(f[:], r.raw(uint64(len(f))))
	return f, r.err("Challenge")
}

// Wake asks a client for a Ping in the stream, which tells the relay if the stream's address has changed.
type Wake struct{}

func (Wake) Append(b []byte) []byte { return begin(b, TypeWake).end() }
