package sdk

import (
	"context"
	"net"
	"net/netip"

	"github.com/culvert/culvert/internal/driver"
	"github.com/culvert/culvert/internal/engine/frame"
	"github.com/culvert/culvert/internal/net/netaddr"
	"github.com/culvert/culvert/pipe"
)

func (conn *connection) handlePathKeys(body []byte) error {
	keys, err := frame.ParsePathKeys(body)
	if err != nil {
		return err
	}
	if conn.startSealed == nil || !conn.can(frame.CanSeal) {
		return pipe.ErrProtocol.Errorf("PathKeys came twice, or without the capability")
	}
	conn.startSealed(keys)
	conn.startSealed = nil
	return nil
}

// runSealed leaves everything on the transport if this machine has no way to the relay's UDP port.
func (conn *connection) runSealed(ctx context.Context, l *driver.Conn, keys frame.PathKeys) {
	var relay netip.AddrPort
	if dialled, overUDP := l.Transport.Info().RemoteAddr.(*net.UDPAddr); overUDP {
		relay = netip.AddrPortFrom(dialled.AddrPort().Addr().Unmap(), dialled.AddrPort().Port())
	} else if relay = conn.paths.relayAddress(ctx); relay.Port() == 0 {
		return
	}
	if socket, err := conn.paths.network.ListenPacket(netaddr.LocalAddressFor(relay.Addr())); err == nil {
		l.RunSealed(socket, relay, keys)
	}
}
