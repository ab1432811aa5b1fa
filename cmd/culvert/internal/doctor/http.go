package doctor

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/culvert/culvert/internal/net/netproxy"
	"github.com/culvert/culvert/pipe/transport"

	"github.com/culvert/culvert/broker/api"
)

const (
	maxHeaderBytes  = 64 << 10
	maxRefusalBytes = 1 << 10
)

// httpAnswer is the part of a reply that other clients hide.
type httpAnswer struct {
	status int
	clock  clockReading
	// refusal is the message of a 503 from a broker.
	refusal string
	// certificate is nil without TLS.
	certificate *x509.Certificate
}

// get follows no redirect, as neither a broker nor a relay sends one.
func (e *examination) get(ctx context.Context, u *url.URL, trusted *tls.Config) (httpAnswer, error) {
	ctx, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	sockets := &http.Transport{
		TLSClientConfig: trusted, TLSHandshakeTimeout: e.Timeout, DisableKeepAlives: true,
		MaxResponseHeaderBytes: maxHeaderBytes,
	}
	netproxy.Configure(sockets, cmp.Or(e.Network, transport.System), u.Scheme)
	defer sockets.CloseIdleConnections() // also ends a dial that has outlived its request
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return httpAnswer{}, err
	}
	response, err := sockets.RoundTrip(request)
	if err != nil {
		return httpAnswer{}, err
	}
	defer response.Body.Close()
	answer := httpAnswer{status: response.StatusCode, clock: readDate(response.Header.Get("Date"), time.Now())}
	if response.TLS != nil && len(response.TLS.PeerCertificates) > 0 {
		answer.certificate = response.TLS.PeerCertificates[0]
	}
	var body api.ErrorReply
	if answer.status == http.StatusServiceUnavailable &&
		json.NewDecoder(io.LimitReader(response.Body, maxRefusalBytes)).Decode(&body) == nil && body.Error != nil {
		answer.refusal = body.Error.Message
	}
	return answer, nil
}

func portOf(u *url.URL) string {
	if u.Scheme == "http" {
		return cmp.Or(u.Port(), "80")
	}
	return cmp.Or(u.Port(), "443")
}

func addressOf(u *url.URL) string { return net.JoinHostPort(u.Hostname(), portOf(u)) }

func isNotTLS(err error) bool { return errors.As(err, new(tls.RecordHeaderError)) }

func isTimeout(err error) bool {
	failure, ok := errors.AsType[net.Error](err)
	return ok && failure.Timeout()
}

// explain words a timeout, whose own text says nothing of the network.
func (e *examination) explain(err error) string {
	if isTimeout(err) {
		return "no answer in " + e.Timeout.String()
	}
	return err.Error()
}
