package room

import (
	"context"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/url"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/brokerclient"
)

// Directory is a broker, which knows the relay of every room in its fleet. BrokerURL is required.
type Directory struct {
	BrokerURL string
	// BrokerPin is the pin that a broker with no certificate prints when it starts.
	BrokerPin string
	// RootCAs check the certificate of a broker that is not pinned. Nil means the system's.
	RootCAs *x509.CertPool
	// AllowPlaintext permits an http:// URL off loopback, for a private network.
	AllowPlaintext bool
}

// Find returns config with the Address and APIURL of the relay that holds a code, ready for [Join]. A refusal is an
// [*api.Error]: it matches [api.ErrUnknownRoom], or has a RetryAfter.
func (d Directory) Find(ctx context.Context, config Config, code string) (Config, error) {
	broker, err := brokerclient.New(brokerclient.Config{
		URL: d.BrokerURL, Pin: d.BrokerPin, RootCAs: d.RootCAs, AllowPlaintext: d.AllowPlaintext, Network: config.Network,
	})
	if err != nil {
		return Config{}, err
	}
	defer broker.Close()
	var found api.RoomLocation
	if err := broker.Do(ctx, http.MethodGet, "/v1/rooms/"+url.PathEscape(code), "", nil, &found); err != nil {
		return Config{}, fmt.Errorf("find room %.16q: %w", code, err)
	}
	config.Address, config.APIURL = found.Relay.Address, found.Relay.APIURL
	return config, nil
}
