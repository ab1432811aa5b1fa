package wire

import "net/netip"

// MaxKey is the longest key that fits in a ConnectRequest.
const MaxKey = MaxDatagram - requestHeader - sockaddr6 - 2

// Identity names a connection. A ConnectAccept grants it, and a client whose address has changed shows it.
type Identity struct {
	ConnectTime int64 // the client's clock at its first request, in Ticks
	ID          int32 // the server's choice
	Number      uint8
}

func (id Identity) valid() bool { return id.Number < Numbers && id.ID >= 0 }

// Identity is what a ConnectAccept, or a PeerNotFound that IsResume, carries.
func (p Packet) Identity() Identity {
	return Identity{ConnectTime: int64(le.Uint64(p[1:])), Number: p[9], ID: int32(le.Uint32(p[11:]))}
}

// ProtocolID is the version that a ConnectRequest claims.
func (p Packet) ProtocolID() int32 { return int32(le.Uint32(p[1:])) }

// ConnectTime is the connection that a ConnectRequest or Disconnect is about.
func (p Packet) ConnectTime() int64 {
	if p.Kind() == ConnectRequest {
		return int64(le.Uint64(p[5:]))
	}
	return int64(le.Uint64(p[1:]))
}

func (p Packet) addressSize() int { return int(p[requestHeader-1]) }

func (p Packet) hasAddress() bool {
	size := p.addressSize()
	return (size == sockaddr4 || size == sockaddr6) && len(p) >= requestHeader+size
}

// Key is the key in a ConnectRequest of this protocol, unless it is missing or cut off.
func (p Packet) Key() (key []byte, ok bool) {
	rest := p[requestHeader+p.addressSize():]
	if len(rest) < 2 {
		return nil, false
	}
	end := 2 + max(0, int(le.Uint16(rest))-1) // the field counts one more than there is
	if end > len(rest) {
		return nil, false
	}
	return rest[2:end], true
}

// IsVersion1Request recognises a ConnectRequest from LiteNetLib 1.x, whose kind is that of a 2.x Pong.
func (p Packet) IsVersion1Request() bool {
	return p.Kind() == Pong && len(p) >= requestHeader && p.ProtocolID() == ProtocolID && p.hasAddress()
}

// IsResume says whether p is a client's answer to PeerNotFound, asking to go on from a new address.
func (p Packet) IsResume() bool { return p.Kind() == PeerNotFound && len(p) == AcceptSize }

// IsResumeRefusal says whether p is a server's last word on a connection that it does not know.
func (p Packet) IsResumeRefusal() bool { return p.Kind() == PeerNotFound && len(p) == 2 && p[1] == 1 }

// AppendConnectRequest adds a first request. The address dialled is sent as zeros, since servers skip it.
func AppendConnectRequest(b []byte, connectTime int64, server netip.Addr, key string) []byte {
	b = le.AppendUint32(AppendStart(b, ConnectRequest, 0), ProtocolID)
	b = le.AppendUint32(le.AppendUint64(b, uint64(connectTime)), 0)
	size := sockaddr4
	if server.Is6() {
		size = sockaddr6
	}
	b = append(append(b, byte(size)), make([]byte, size)...)
	if key == "" {
		return le.AppendUint16(b, 0)
	}
	return append(le.AppendUint16(b, uint16(len(key)+1)), key...)
}

// AppendConnectAccept adds the answer to a request with the right key.
func AppendConnectAccept(b []byte, id Identity) []byte {
	return appendIdentity(b, ConnectAccept, id, 0)
}

// AppendResume adds a client's answer to PeerNotFound.
func AppendResume(b []byte, id Identity) []byte { return appendIdentity(b, PeerNotFound, id, 1) }

// AppendResumeRefusal adds a server's answer to a resume that matches no connection.
func AppendResumeRefusal(b []byte) []byte { return append(b, byte(PeerNotFound), 1) }

func appendIdentity(b []byte, kind Kind, id Identity, moved byte) []byte {
	b = le.AppendUint64(AppendStart(b, kind, 0), uint64(id.ConnectTime))
	return le.AppendUint32(append(b, id.Number, moved), uint32(id.ID))
}

// AppendDisconnect adds a Disconnect, which also serves to refuse a request.
func AppendDisconnect(b []byte, number uint8, connectTime int64, data []byte) []byte {
	return append(le.AppendUint64(AppendStart(b, Disconnect, number), uint64(connectTime)), data...)
}
