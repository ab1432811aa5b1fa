package relay

import (
	"net/url"
	"slices"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/probe"
	"github.com/culvert/culvert/pipe/transport"
)

// withProbes makes the built-in transports answer probes, so that players measure the very path they would use.
func withProbes(transports []transport.Transport) []transport.Transport {
	transports = slices.Clone(transports)
	for i, t := range transports {
		switch t := t.(type) {
		case transport.QUIC:
			transports[i] = probedQUIC(t)
		case *transport.QUIC:
			transports[i] = probedQUIC(*t)
		case transport.WebSocket:
			transports[i] = probedWebSocket(t)
		case *transport.WebSocket:
			transports[i] = probedWebSocket(*t)
		}
	}
	return transports
}

func probedQUIC(t transport.QUIC) transport.QUIC {
	t.AnswerProbes = true
	return t
}

func probedWebSocket(t transport.WebSocket) transport.WebSocket {
	t.AnswerProbes = true
	return t
}

// probeOf says where a relay answers probes: at its first QUIC endpoint and its first WebSocket one.
func probeOf(info api.Relay) api.Probe {
	var p api.Probe
	for _, endpoint := range slices.Backward(info.Endpoints) {
		u, err := url.Parse(endpoint.URL)
		if err != nil {
			continue
		}
		overHTTP := func(scheme string) string { return (&url.URL{Scheme: scheme, Host: u.Host, Path: probe.Path}).String() }
		switch endpoint.Transport + " " + u.Scheme {
		case "quic quic":
			p.UDP = u.Host
		case "websocket ws":
			p.HTTP, p.CertificateHashes = overHTTP("http"), nil
		case "websocket wss":
			p.HTTP, p.CertificateHashes = overHTTP("https"), info.CertificateHashes
		}
	}
	return p
}
