package relay

import (
	"net/url"
	"slices"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/net/probe"
)

// probeOf says where a relay answers probes: at its first QUIC endpoint and its first WebSocket one.
func probeOf(info api.Relay) api.Probe {
	var p api.Probe
	for _, endpoint := range slices.Backward(info.Endpoints) {
		u, err := url.Parse(endpoint.URL)
		if err != nil {
			continue
		}
		switch endpoint.Transport + " " + u.Scheme {
		case "quic quic":
			p.UDP = u.Host
		case "websocket ws", "websocket wss":
			if p.HTTP, p.CertificateHashes = probe.Beside(u).String(), nil; u.Scheme == "wss" && !endpoint.Proxied {
				p.CertificateHashes = info.CertificateHashes
			}
		}
	}
	return p
}
