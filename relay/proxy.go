package relay

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/culvert/culvert/pipe/transport"
)

// checkProxyURL accepts an empty one.
func checkProxyURL(flag, text string) error {
	if text == "" {
		return nil
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "https" && u.Scheme != "wss" || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return fmt.Errorf("%s %q is not a proxy's URL: write it as https://relay.example.com, with a port or path prefix if it has one",
			flag, text)
	}
	return nil
}

// behindProxy is the WebSocket URL of a path, under a proxy's URL that has been checked. That may end in the path.
func behindProxy(proxyURL, path string) string {
	u, _ := url.Parse(proxyURL)
	u.Scheme, u.RawPath = "wss", ""
	u.Path = strings.TrimSuffix(strings.TrimRight(u.Path, "/"), path) + path
	return u.String()
}

// proxyWebSockets points the endpoints of WebSocket at a proxy.
func proxyWebSockets(endpoints []transport.Endpoint, proxyURL string) {
	for i, endpoint := range endpoints {
		if u, err := url.Parse(endpoint.URL); err == nil && endpoint.Transport == (transport.WebSocket{}).Name() {
			endpoints[i].URL, endpoints[i].Proxied = behindProxy(proxyURL, u.Path), true
		}
	}
}

func (c *Config) hasProxy() bool {
	return c.PublicPipeURL != "" || c.Rooms != nil && c.Rooms.PublicWebURL != ""
}
