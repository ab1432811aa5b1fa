package blitz

// reader takes fields off a message. After one is missing, all others read as zero.
type reader struct {
	rest   []byte
	failed bool
}

func open(message []byte, want Type) reader {
	if TypeOf(message) != want {
		return reader{failed: true}
	}
	return reader{rest: message[1:]}
}

func (r *reader) bytes(n int) []byte {
	if n > len(r.rest) {
		r.rest, r.failed = nil, true
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

// number reads a little-endian integer of up to four bytes.
func (r *reader) number(size int) (n uint32) {
	for i, b := range r.bytes(size) {
		n |= uint32(b) << (8 * i)
	}
	return n
}

func (r *reader) length(size int) int { return int(r.number(size)) }

func (r *reader) id() int32 { return int32(r.number(4)) }

// finish stores what was read, or the zero value if a field was missing. Extra bytes are ignored.
func finish[M any](r *reader, into *M, read M) error {
	if r.failed {
		var zero M
		*into = zero
		return ErrMalformed
	}
	*into = read
	return nil
}

// parseBare reads one of the messages that must be exactly one byte.
func parseBare(message []byte, want Type) error {
	if len(message) != 1 || TypeOf(message) != want {
		return ErrMalformed
	}
	return nil
}

// Parse reads the message.
func (m *HostRegister) Parse(message []byte) error {
	r := open(message, TypeHostRegister)
	return finish(&r, m, HostRegister{MaximumClients: uint16(r.number(2))})
}

// Parse reads the message, and borrows from it.
func (m *ClientJoin) Parse(message []byte) error {
	r := open(message, TypeClientJoin)
	return finish(&r, m, ClientJoin{RoomCode: r.bytes(r.length(2))})
}

// Parse reads the message.
func (m *Connected) Parse(message []byte) error {
	r := open(message, TypeConnected)
	return finish(&r, m, Connected{ClientID: r.id()})
}

// Parse reads the message.
func (m *Disconnected) Parse(message []byte) error {
	r := open(message, TypeDisconnected)
	return finish(&r, m, Disconnected{ClientID: r.id()})
}

// Parse reads the message, and borrows from it.
func (m *HostData) Parse(message []byte) error {
	r := open(message, TypeData)
	id, channel := r.id(), Channel(r.number(1))
	return finish(&r, m, HostData{ClientID: id, Channel: channel, Payload: r.rest})
}

// Parse reads the message, and borrows from it.
func (m *ClientData) Parse(message []byte) error {
	r := open(message, TypeData)
	channel := Channel(r.number(1))
	return finish(&r, m, ClientData{Channel: channel, Payload: r.rest})
}

// Parse reads the message.
func (m *Kick) Parse(message []byte) error {
	r := open(message, TypeKick)
	return finish(&r, m, Kick{ClientID: r.id()})
}

// Parse reads the message, and borrows from it.
func (m *RoomCreated) Parse(message []byte) error {
	r := open(message, TypeRoomCreated)
	code, token := r.length(1), r.length(2)
	return finish(&r, m, RoomCreated{RoomCode: r.bytes(code), HostToken: r.bytes(token)})
}

// Parse reads the message.
func (*JoinSuccess) Parse(message []byte) error { return parseBare(message, TypeJoinSuccess) }

// Parse reads the message.
func (m *Error) Parse(message []byte) error {
	r := open(message, TypeError)
	return finish(&r, m, Error{Code: ErrorCode(r.number(1))})
}

// Parse reads the message, and borrows from it.
func (m *HostClaim) Parse(message []byte) error {
	r := open(message, TypeHostClaim)
	code, token := r.length(2), r.length(2)
	return finish(&r, m, HostClaim{RoomCode: r.bytes(code), ClaimToken: r.bytes(token)})
}

// Parse reads the message, and borrows from it.
func (m *HostPromoted) Parse(message []byte) error {
	r := open(message, TypeHostPromoted)
	code, capacity, token := r.length(1), uint16(r.number(2)), r.length(2)
	return finish(&r, m, HostPromoted{RoomCode: r.bytes(code), MaximumClients: capacity, ClaimToken: r.bytes(token)})
}

// Parse reads the message.
func (*HostUnavailable) Parse(message []byte) error { return parseBare(message, TypeHostUnavailable) }

// Parse reads the message.
func (*HostAvailable) Parse(message []byte) error { return parseBare(message, TypeHostAvailable) }

// Parse reads the message, and borrows from it.
func (m *HostPromotionAck) Parse(message []byte) error {
	r := open(message, TypeHostPromotionAck)
	code, token := r.length(2), r.length(2)
	return finish(&r, m, HostPromotionAck{RoomCode: r.bytes(code), ClaimToken: r.bytes(token)})
}
