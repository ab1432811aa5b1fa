package limit

import (
	"cmp"
	"net/netip"

	"github.com/culvert/culvert/internal/limit/limitflag"
)

const (
	defaultHandshakes = 4096
	// defaultHandshakesPerAddress lets a LAN party of 200 connect in the same moment.
	defaultHandshakesPerAddress = 256
)

// Handshaking is the limits on connections that have yet to show a ticket or key. A zero means the default.
type Handshaking struct {
	Most, MostPerAddress, MostPerSecond int
	TrustedProxies                      []netip.Prefix
	Refused                             limitflag.Refused
}

func (h Handshaking) perAddress() PerAddress {
	return ForAddresses(h.MostPerAddress, defaultHandshakesPerAddress, h.TrustedProxies)
}

// NewPending is for one stage of one port's handshakes.
func (h Handshaking) NewPending() *Pending {
	// A slot can cost 200 KB, and a relay has up to four such sets.
	return NewPending(PendingConfig{
		Slots: cmp.Or(h.Most, Fit(defaultHandshakes, 1<<20)), PerAddress: h.perAddress(),
		Name: limitflag.Handshakes, NamePerAddress: limitflag.HandshakesPerAddress, Refused: h.Refused,
	})
}

// NewRate is for one port.
func (h Handshaking) NewRate() *HandshakeRate {
	return NewHandshakeRate(cmp.Or(h.MostPerSecond, defaultHandshakeRate()), h.perAddress(), h.Refused)
}
