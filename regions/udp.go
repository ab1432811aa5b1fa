package regions

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/culvert/culvert/internal/net/netaddr"
	"github.com/culvert/culvert/internal/net/probe"
)

// lateness is how much longer than the slowest reply so far a probe may take before it is called lost.
const lateness = 50 * time.Millisecond

// volley is a run of probes, spaced so that one hiccup of the link does not take them all.
type volley struct {
	probes  int
	spacing time.Duration
}

var (
	firstLook = volley{probes: 10, spacing: 10 * time.Millisecond}
	// A path that loses 5% loses two of ten in one look out of twelve, which would move its players for nothing.
	// So loss counts only when a larger sample shows it too.
	recount = volley{probes: 100, spacing: 3 * time.Millisecond}
)

func (v volley) duration() time.Duration { return time.Duration(v.probes) * v.spacing }

// probeUDP calls onReply for each reply. Whatever goes wrong, the sample is empty and HTTP has its turn.
func (p Prober) probeUDP(ctx context.Context, address string, deadline time.Time, onReply func()) sample {
	remote, err := resolve(ctx, address, deadline)
	if err != nil {
		return sample{}
	}
	socket, err := p.Network.ListenPacket(netaddr.LocalAddressFor(remote.Addr()))
	if err != nil {
		return sample{}
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()

	path := udpPath{socket: socket, remote: net.UDPAddrFromAddrPort(remote), deadline: deadline, onReply: onReply}
	first := path.send(firstLook)
	if len(first.roundTrips) == 0 || first.loss() == 0 || time.Until(deadline) < recount.duration()+lateness {
		return first
	}
	if second := path.send(recount); len(second.roundTrips) > 0 {
		return second
	}
	return first
}

func resolve(ctx context.Context, address string, deadline time.Time) (netip.AddrPort, error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return netip.AddrPort{}, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return netip.AddrPort{}, err
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	addr, err := netaddr.Resolve(ctx, host)
	return netip.AddrPortFrom(addr, uint16(port)), err
}

type udpPath struct {
	socket   net.PacketConn
	remote   net.Addr
	deadline time.Time
	onReply  func()
}

// send returns when every probe of the volley has been answered or is overdue.
func (u udpPath) send(v volley) (s sample) {
	// Tags are random, so a reply that is doubled, forged or left from an earlier volley matches nothing.
	unanswered := map[probe.Tag]time.Time{}
	var lastSent time.Time
	packet := make([]byte, 1500) // Windows fails a read that does not fit
	for s.sent < v.probes || len(unanswered) > 0 {
		if s.sent < v.probes && time.Since(lastSent) >= v.spacing {
			var tag probe.Tag
			rand.Read(tag[:])
			lastSent = time.Now()
			if _, err := u.socket.WriteTo(tag.Request(), u.remote); err != nil && s.sent == 0 {
				return s // there is no route; a later failure is one more lost probe
			}
			unanswered[tag] = lastSent
			s.sent++
		}
		wake := u.deadline
		if s.sent < v.probes {
			wake = lastSent.Add(v.spacing)
		} else if len(s.roundTrips) > 0 {
			wake = lastSent.Add(slices.Max(s.roundTrips) + lateness)
		}
		_ = u.socket.SetReadDeadline(wake) // the read fails too
		n, _, err := u.socket.ReadFrom(packet)
		if err != nil && (s.sent == v.probes || !errors.Is(err, os.ErrDeadlineExceeded)) {
			break
		}
		tag, isReply := probe.ParseReply(packet[:n])
		if sent, ours := unanswered[tag]; isReply && ours {
			delete(unanswered, tag)
			s.roundTrips = append(s.roundTrips, time.Since(sent))
			u.onReply()
		}
	}
	return s
}
