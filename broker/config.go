package broker

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/brokerclient"
	"github.com/culvert/culvert/internal/control/grant"
	"github.com/culvert/culvert/internal/web/httpserve"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
)

// DefaultPort is where the culvert command has a broker listen.
const DefaultPort = 7700

// Config sets up a broker. SigningKeys, APIKeys and RelaySecrets are required.
type Config struct {
	// Bind is the address to listen on. Empty means all of them.
	Bind string
	// Port is the TCP port. Zero picks a free one.
	Port int
	// PublicURL is where players renew their tickets. When it is empty, PublicHost is joined to the broker's own
	// scheme and port. When both are, a ticket names the broker as the request for it did.
	PublicURL, PublicHost string
	// PublicPort takes the place of the broker's own port beside PublicHost or the domain.
	PublicPort int

	// SigningKeys are all published, and the first signs.
	SigningKeys []ed25519.PrivateKey
	APIKeys     []APIKey
	// RelaySecrets admit relays. Any of them will do. Make each 32 random characters: a short one could be guessed
	// from a player's renewal secret.
	RelaySecrets []string

	// Webhooks are the URLs to which events are posted, by app. Give every broker of a fleet the same.
	Webhooks map[string]string
	// OnEvent, if set, is called with each event that this broker makes, of any app. It must not block.
	OnEvent func(api.Event)

	// AdminToken opens the console and the operator's routes, which are off without it.
	AdminToken string

	// RedisURL names the store that brokers share. Without it, the state is in this broker's memory.
	RedisURL string
	// RedisPassword and SentinelPassword keep those out of the URL.
	RedisPassword, SentinelPassword string
	// DataDir, without Redis, keeps matches with their kicks and mutes across a restart. One broker may use it.
	DataDir string

	// Limits and HTTPLimits are fixed once the broker is made.
	Limits     Limits
	HTTPLimits transport.HTTPLimits
	// TrustedProxies are believed about the client's address, by which routes without a key are rate-limited.
	TrustedProxies []netip.Prefix
	// PublicRoomList lets anyone list the listed rooms, with no API key.
	PublicRoomList bool

	// IdentityKey is what the broker's own TLS key, and so its pin, is derived from. Nil means the only signing key.
	IdentityKey ed25519.PrivateKey
	// TLSCert and TLSKey name PEM files. Without them the broker speaks plain HTTP on loopback, and elsewhere
	// serves a key of its own, which clients pin.
	TLSCert, TLSKey string
	// Domain gets a certificate for the broker's own key, so its pin goes on working. Until it has one, tickets carry the pin.
	Domain transport.Domain
	// Plaintext serves plain HTTP off loopback, behind a TLS proxy or on a private network.
	Plaintext bool

	// SoleRelay says that the only relay starts and stops with this broker. No relay can then hold a match from
	// before, so it does not spend its first three seconds waiting to hear of them.
	SoleRelay bool
	// Middleware, if set, wraps the handler that [Broker.Run] serves, to put more routes on the broker's port.
	Middleware func(next http.Handler) http.Handler
	// Network opens the socket. Nil means the operating system's.
	Network transport.Network
	// Logger is [slog.Default] when nil.
	Logger *slog.Logger
}

// APIKey lets a game server act for an app. An app may have several.
type APIKey struct {
	App string
	Key string
}

// ParseAPIKeys reads "app:key,app:key". A bare key belongs to the app "default".
func ParseAPIKeys(text string) ([]APIKey, error) {
	var keys []APIKey
	for entry := range strings.SplitSeq(text, ",") {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		app, key, named := strings.Cut(entry, ":")
		if !named {
			app, key = "default", entry
		}
		keys = append(keys, APIKey{App: strings.TrimSpace(app), Key: strings.TrimSpace(key)})
	}
	return keys, checkAPIKeys(keys)
}

// checkAPIKeys names keys by position, so that no secret reaches a log.
func checkAPIKeys(keys []APIKey) error {
	apps := map[string]string{}
	for i, key := range keys {
		if err := pipe.CheckName(key.App); err != nil {
			return fmt.Errorf("the app of API key %d %w", i+1, err)
		}
		if key.App == grant.RoomApp {
			return fmt.Errorf("the app of API key %d has the name kept for rooms: choose another", i+1)
		}
		if key.Key == "" || strings.ContainsFunc(key.Key, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return fmt.Errorf("API key %d cannot go in a header: use printable ASCII with no spaces", i+1)
		}
		if app, seen := apps[key.Key]; seen && app != key.App {
			return fmt.Errorf("API key %d already belongs to another app: give each app its own", i+1)
		}
		apps[key.Key] = key.App
	}
	return nil
}

func (c *Config) check() error {
	switch {
	case len(c.SigningKeys) == 0:
		return errors.New("no signing key: make one with culvert keygen, and give it as --signing-key")
	case slices.ContainsFunc(c.SigningKeys, func(k ed25519.PrivateKey) bool { return len(k) != ed25519.PrivateKeySize }):
		return errors.New("a signing key is not an Ed25519 private key: make one with culvert keygen")
	case c.IdentityKey != nil && len(c.IdentityKey) != ed25519.PrivateKeySize:
		return errors.New("the identity key is not an Ed25519 private key: make one with culvert keygen")
	case len(c.APIKeys) == 0 && !c.SoleRelay: // with its own relay, it may serve only rooms
		return errors.New("no API key: set CULVERT_API_KEYS to app:key,app:key")
	case len(c.RelaySecrets) == 0 || slices.Contains(c.RelaySecrets, ""):
		return errors.New("no relay secret: set CULVERT_RELAY_SECRET, the same on the broker and its relays")
	case c.Port < 0 || c.Port > 65535:
		return fmt.Errorf("broker port %d is out of range: use 0 to 65535", c.Port)
	case (c.TLSCert == "") != (c.TLSKey == ""):
		return errors.New("a TLS certificate and its key go together: give both files or neither")
	case c.Domain.Name != "" && (c.Plaintext || c.TLSCert != ""):
		return errors.New("--domain gets a certificate by itself: leave out --tls-cert and --plaintext")
	case c.Plaintext && c.TLSCert != "":
		return errors.New("plaintext and a TLS certificate exclude each other: choose one")
	}
	if c.PublicURL != "" {
		if _, err := brokerclient.ParseURL(c.PublicURL); err != nil {
			return fmt.Errorf("public URL: %w", err)
		}
	}
	return errors.Join(c.Limits.check(), httpserve.Limits(c.HTTPLimits).Check(), checkAPIKeys(c.APIKeys), checkWebhooks(c.Webhooks))
}
