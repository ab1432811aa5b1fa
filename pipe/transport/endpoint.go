package transport

import (
	"crypto/tls"
	"net"
	"net/url"
	"strings"
	"time"
)

// handshakeTimeout is how long a stranger may hold a listener's resources before it has a connection.
const handshakeTimeout = 10 * time.Second

// endpointURL joins the host that players know to the port that was bound.
func endpointURL(scheme, host string, bound net.Addr, path string) string {
	_, port, _ := net.SplitHostPort(bound.String())
	u := url.URL{Scheme: scheme, Host: net.JoinHostPort(strings.Trim(host, "[]"), port), Path: path}
	return u.String()
}

// serverTLS returns a copy of config that offers one application protocol.
func serverTLS(config *tls.Config, protocol string) *tls.Config {
	if config = config.Clone(); config == nil {
		config = &tls.Config{}
	}
	config.NextProtos = []string{protocol}
	return config
}

// clientTLS is [serverTLS] for a dialler, which also names the host it expects.
func clientTLS(config *tls.Config, protocol, host string) *tls.Config {
	config = serverTLS(config, protocol)
	if config.ServerName == "" {
		config.ServerName = host
	}
	return config
}

func hasCertificate(config *tls.Config) bool {
	return config != nil &&
		(len(config.Certificates) > 0 || config.GetCertificate != nil || config.GetConfigForClient != nil)
}
