package regions

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/internal/net/netproxy"
)

const (
	// One lost packet stalls a TCP connection for much of the time allowed, so the probes are spread over several.
	httpConnections = 3
	httpProbesEach  = 4
	// maxHTTPBytes bounds what one connection's replies may take.
	maxHTTPBytes = 64 << 10
)

// probeHTTP reports no loss, since TCP turns it into delay.
func (p Prober) probeHTTP(ctx context.Context, target api.Probe, deadline time.Time) sample {
	var found [httpConnections][]time.Duration
	var probing sync.WaitGroup
	for i := range found {
		probing.Go(func() { found[i] = p.timeRequests(ctx, target, deadline) })
	}
	probing.Wait()
	roundTrips := slices.Concat(found[:]...)
	return sample{sent: len(roundTrips), roundTrips: roundTrips}
}

// timeRequests holds the connection itself, as an [http.Client] might put a handshake inside a measurement.
func (p Prober) timeRequests(ctx context.Context, target api.Probe, deadline time.Time) (roundTrips []time.Duration) {
	request, err := http.NewRequest(http.MethodGet, target.HTTP, nil)
	if err != nil {
		return nil
	}
	defaultPort := map[string]string{"http": "80", "https": "443"}[request.URL.Scheme]
	config, err := trust.RelayClient(target.CertificateHashes, p.RootCAs)
	if err != nil || defaultPort == "" || request.URL.Hostname() == "" {
		return nil
	}
	config.ServerName = request.URL.Hostname()

	dialCtx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	dialled := time.Now()
	address := net.JoinHostPort(config.ServerName, cmp.Or(request.URL.Port(), defaultPort))
	socket, err := netproxy.Dial(dialCtx, p.Network, request.URL.Scheme, address)
	if err != nil {
		return nil
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	_ = socket.SetDeadline(deadline.Add(time.Since(dialled))) // connecting took a round trip

	conn := socket
	if request.URL.Scheme == "https" {
		secure := tls.Client(socket, config)
		if secure.Handshake() != nil {
			return nil
		}
		conn = secure
	}
	replies := bufio.NewReader(io.LimitReader(conn, maxHTTPBytes))
	for range httpProbesEach {
		sent := time.Now()
		if !exchange(conn, replies, request) {
			break
		}
		roundTrips = append(roundTrips, time.Since(sent))
		_ = socket.SetDeadline(deadline.Add(slices.Min(roundTrips)))
	}
	return roundTrips
}

// exchange insists on a relay's status, so that a proxy's error page is not taken for a region close by.
func exchange(conn io.Writer, replies *bufio.Reader, request *http.Request) bool {
	if request.Write(conn) != nil {
		return false
	}
	response, err := http.ReadResponse(replies, request)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusNoContent
}
