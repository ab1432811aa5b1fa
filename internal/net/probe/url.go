package probe

import (
	"net/url"
	"strings"
)

// Beside is where probes are answered next to a relay's WebSocket URL, under the same prefix of a proxy.
func Beside(webSocket *url.URL) *url.URL {
	return &url.URL{
		Scheme: strings.Replace(webSocket.Scheme, "ws", "http", 1), Host: webSocket.Host,
		Path: strings.TrimSuffix(webSocket.Path, "/v1/pipes") + Path,
	}
}
