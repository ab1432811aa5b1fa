package doctor

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/culvert/culvert/internal/net/netaddr"
	"github.com/culvert/culvert/internal/net/probe"
	"github.com/culvert/culvert/pipe/transport"
)

const (
	// quicPacketSize is the least that QUIC needs of a path, and the most that the transports send.
	quicPacketSize = 1200
	// ipAndUDPHeaders is their size under IPv6, the larger.
	ipAndUDPHeaders = 48
	// probeRounds makes it unlikely that mere loss is taken for a limit on size.
	probeRounds = 10
)

var probeSizes = []int{probe.Size, 256, 512, 768, 1000, 1100, quicPacketSize}

type udpOutcome struct {
	// largest is the size of the largest probe that was answered. With none, probeErr says why.
	largest  int
	probeErr error
	// The handshake is tried only once full packets are known to arrive.
	certificate  *x509.Certificate
	handshakeErr error
}

func (o udpOutcome) reached() bool { return o.largest > 0 }

func (e *examination) probeUDP(ctx context.Context, r *target, addr netip.Addr, trusted *tls.Config) (o udpOutcome) {
	remote, err := netip.ParseAddrPort(net.JoinHostPort(addr.String(), portOf(r.udp)))
	if err != nil {
		return udpOutcome{probeErr: err}
	}
	if o.largest, o.probeErr = e.largestAnswered(ctx, remote); o.largest == quicPacketSize {
		o.certificate, o.handshakeErr = e.shakeHands(ctx, r.udp.String(), trusted)
	}
	return o
}

// largestAnswered pads probes, which a relay allows. Replies are always small, so this measures only the way there.
func (e *examination) largestAnswered(ctx context.Context, remote netip.AddrPort) (largest int, _ error) {
	socket, err := cmp.Or(e.Network, transport.System).ListenPacket(netaddr.LocalAddressFor(remote.Addr()))
	if err != nil {
		return 0, err
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()

	sizes := map[probe.Tag]int{}
	var sendErr error
	reply := make([]byte, quicPacketSize)
	for range probeRounds {
		for _, size := range probeSizes {
			if size <= largest {
				continue
			}
			var tag probe.Tag
			_, _ = rand.Read(tag[:]) // it never fails
			sizes[tag] = size
			packet := append(tag.Request(), make([]byte, size-probe.Size)...)
			if _, err := socket.WriteTo(packet, net.UDPAddrFromAddrPort(remote)); err != nil {
				sendErr = err // a smaller one may still pass
			}
		}
		_ = socket.SetReadDeadline(time.Now().Add(e.Timeout / probeRounds))
		for {
			n, _, err := socket.ReadFrom(reply)
			if errors.Is(err, os.ErrDeadlineExceeded) {
				break
			}
			if err != nil {
				return largest, err
			}
			if tag, ok := probe.ParseReply(reply[:n]); ok {
				largest = max(largest, sizes[tag])
			}
			if largest == quicPacketSize {
				return largest, nil
			}
		}
	}
	return largest, cmp.Or(sendErr, os.ErrDeadlineExceeded)
}

// shakeHands also tests the way back, since a server fills its first packet of a QUIC handshake.
func (e *examination) shakeHands(ctx context.Context, url string, trusted *tls.Config) (*x509.Certificate, error) {
	ctx, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	var shown *x509.Certificate
	checkPin := trusted.VerifyConnection
	trusted.VerifyConnection = func(state tls.ConnectionState) error {
		shown = state.PeerCertificates[0] // a client's list is never empty
		if checkPin == nil {
			return nil
		}
		return checkPin(state)
	}
	conn, err := transport.QUIC{Network: e.Network}.Dial(ctx, url, trusted)
	if err != nil {
		return nil, err
	}
	_ = conn.Close() // it has carried nothing
	return shown, nil
}

func (e *examination) checkUDP(c *chart, r *target, o udpOutcome, tcpFailed bool) (works bool) {
	where := addressOf(r.udp) + "/udp"
	if !o.reached() {
		c.fail("udp", where+": "+e.explain(o.probeErr), reachCure(portOf(r.udp), "udp", tcpFailed))
		c.skip("packet size", "UDP does not get through")
		return false
	}
	c.pass("udp", where+" answers")
	mtuCure := fmt.Sprintf("raise the MTU of any tunnel, VPN or container network on the way to at least %d, "+
		"and lift any firewall's limit on the size of UDP", quicPacketSize+ipAndUDPHeaders)
	switch {
	case o.largest < quicPacketSize:
		c.fail("packet size", fmt.Sprintf("%s gets packets of %d bytes, but not the %d that QUIC needs",
			where, o.largest, quicPacketSize), mtuCure)
	case isTimeout(o.handshakeErr):
		c.fail("packet size", fmt.Sprintf("%s gets packets of %d bytes, but its QUIC handshake does not come back",
			where, quicPacketSize), mtuCure+" or rule against QUIC")
	case o.handshakeErr != nil && !isCertificateError(o.handshakeErr):
		c.fail("handshake", fmt.Sprintf("%s: %v", where, o.handshakeErr), seeRelayLog)
	default:
		c.pass("packet size", fmt.Sprintf("%d bytes pass to and from %s", quicPacketSize, where))
		checkRelayCertificate(c, r, where, o.certificate, o.handshakeErr)
		return o.handshakeErr == nil
	}
	return false
}
