package broker

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/culvert/culvert/internal/control/domain"
	"github.com/culvert/culvert/internal/control/trust"
)

// loadTimeout keeps a Redis that is down from holding up the start.
const loadTimeout = 2 * time.Second

// useDomain returns the TLS of a broker that has a domain. Both of its certificates have the key that its pin is of.
func (b *Broker) useDomain(config Config, seed []byte, own tls.Certificate) (_ *tls.Config, err error) {
	storage, shared := b.fleet.store.(domain.Storage)
	if !shared {
		if storage, err = domain.InDataDir(config.Domain.DataDir); err != nil {
			return nil, err
		}
	}
	if b.domain, err = domain.New(config.Domain, seed, storage, b.log); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), loadTimeout)
	defer cancel()
	if err := b.domain.Load(ctx); err != nil && !shared {
		return nil, err
	}
	b.own = own
	return b.domain.TLS(trust.Always(own)), nil
}

// Certificates are for a relay in this process that serves the broker on its own port. They are nil without a domain.
func (b *Broker) Certificates() (*domain.Manager, tls.Certificate) { return b.domain, b.own }

// certifiedURL is empty unless the broker's domain has a certificate now.
func (b *Broker) certifiedURL() string {
	if b.domain.Certificate() == nil {
		return ""
	}
	return b.domainURL
}

// pinForPlayers is left out once an authority vouches for the broker, since a pin tells a browser that it cannot renew.
func (b *Broker) pinForPlayers() string {
	if b.certifiedURL() != "" {
		return ""
	}
	return b.pin
}

// urlAtDomain keeps a public URL's port and path but not its host, since the certificate suits no other and tickets then have no pin.
func urlAtDomain(name, port, publicURL string) string {
	var path string
	if public, err := url.Parse(publicURL); publicURL != "" && err == nil {
		port, path = cmp.Or(public.Port(), "443"), public.EscapedPath()
	}
	return "https://" + strings.TrimSuffix(net.JoinHostPort(name, port), ":443") + path
}
