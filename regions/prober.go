package regions

import (
	"cmp"
	"context"
	"crypto/x509"
	"slices"
	"sync"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/pipe/transport"
)

const (
	// patience is how long a region has to answer at all. One that answers gets a round trip more.
	patience = 950 * time.Millisecond
	// udpHeadStart spares most relays the handshakes of HTTP, and leaves time for them on a path of 375 ms.
	udpHeadStart = 200 * time.Millisecond
)

// Prober measures the paths to regions. The zero value is ready to use.
type Prober struct {
	// Network is the system's when nil.
	Network transport.Network
	// RootCAs check the certificates that a region does not pin. The default is the system's.
	RootCAs *x509.CertPool
}

// Measure probes the first [api.MaxRegions] regions at once, over UDP, or over HTTP where UDP gets no answer.
// It takes under a second plus the slowest round trip. A region that did not answer has a loss of 1.
// The only error is the context's.
func (p Prober) Measure(ctx context.Context, regions []api.Region) (api.Measurements, error) {
	p.Network = cmp.Or(p.Network, transport.System)
	paths := make([]api.Measurement, min(len(regions), api.MaxRegions))
	var probing sync.WaitGroup
	for i := range paths {
		probing.Go(func() { paths[i] = p.probe(ctx, regions[i].Probe).measurement(regions[i].ID) })
	}
	probing.Wait()
	if err := ctx.Err(); err != nil {
		return api.Measurements{}, err
	}
	return api.Measurements{Regions: paths}, nil
}

// Reaches probes one relay until it answers or ctx ends, and reports whether it answered.
func (p Prober) Reaches(ctx context.Context, target api.Probe) bool {
	p.Network = cmp.Or(p.Network, transport.System)
	for len(p.probe(ctx, target).roundTrips) == 0 {
		if wait.Sleep(ctx, udpHeadStart) != nil {
			return false
		}
	}
	return true
}

// probe prefers UDP, which alone shows loss. An answer by either means ends the wait for the other.
func (p Prober) probe(ctx context.Context, target api.Probe) sample {
	deadline := time.Now().Add(patience)
	udpCtx, stopUDP := context.WithCancel(ctx)
	defer stopUDP()
	httpCtx, stopHTTP := context.WithCancel(ctx)
	defer stopHTTP()

	var overHTTP sample
	udpEnded, httpEnded := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(httpEnded)
		select {
		case <-time.After(udpHeadStart):
		case <-udpEnded:
		}
		if httpCtx.Err() == nil {
			overHTTP = p.probeHTTP(httpCtx, target, deadline)
		}
		if len(overHTTP.roundTrips) > 0 && httpCtx.Err() == nil {
			stopUDP()
		}
	}()
	overUDP := p.probeUDP(udpCtx, target.UDP, deadline, stopHTTP)
	close(udpEnded)
	<-httpEnded
	if len(overUDP.roundTrips) > 0 {
		return overUDP
	}
	return overHTTP
}

// sample is the outcome of a run of probes.
type sample struct {
	sent       int
	roundTrips []time.Duration
}

// loss forgives one probe in ten. Counted, a single unlucky packet would cost a region 50 ms.
func (s sample) loss() float64 {
	return float64(max(s.sent-len(s.roundTrips)-s.sent/10, 0)) / float64(s.sent)
}

func (s sample) measurement(id string) api.Measurement {
	n := len(s.roundTrips)
	if n == 0 {
		return api.Measurement{ID: id, Loss: 1}
	}
	slices.Sort(s.roundTrips)
	median := (s.roundTrips[(n-1)/2] + s.roundTrips[n/2]) / 2
	return api.Measurement{ID: id, RTTMs: rounded(median.Seconds() * 1000), Loss: s.loss()}
}
