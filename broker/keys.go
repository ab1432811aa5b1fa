package broker

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"

	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/control/token"
	"github.com/culvert/culvert/internal/control/webhook"
	"github.com/culvert/culvert/internal/web/reply"
)

// keyring is every secret of a broker. It is replaced whole.
type keyring struct {
	signer   *token.Signer
	renewals *token.Renewals
	apps     map[digest]string
	relays   map[digest]bool
	admin    map[digest]bool
	// These are by app. Every app that has an API key has webhook keys.
	webhooks    map[string]string
	webhookKeys map[string][]webhook.Key
}

// digest stands in for a secret as a map key, so that the time a lookup takes tells nothing of the secret.
type digest [sha256.Size]byte

func digestOf(secret string) digest { return sha256.Sum256([]byte(secret)) }

// Rekey puts the config's SigningKeys, APIKeys, Webhooks, RelaySecrets and AdminToken in force, or none of them if the
// config is not valid. The broker's own TLS key, and so its pin, stays as it was. A running broker may be left with no
// API key, so that its last one can be revoked.
func (b *Broker) Rekey(config Config) error {
	if b.keys.Load() != nil {
		config.SoleRelay = true // which is what lets check accept no API key
	}
	if err := config.check(); err != nil {
		return err
	}
	keys := &keyring{
		signer: token.NewSigner(config.SigningKeys), renewals: token.NewRenewals(config.RelaySecrets...),
		apps: map[digest]string{}, relays: map[digest]bool{}, admin: map[digest]bool{},
		webhooks: maps.Clone(config.Webhooks), webhookKeys: map[string][]webhook.Key{},
	}
	for _, key := range config.APIKeys {
		keys.apps[digestOf(key.Key)] = key.App
		keys.webhookKeys[key.App] = append(keys.webhookKeys[key.App], webhook.KeyOf(key.Key))
	}
	for _, secret := range config.RelaySecrets {
		keys.relays[digestOf(heartbeat.Credential(secret))] = true
	}
	if config.AdminToken != "" {
		keys.admin[digestOf(config.AdminToken)] = true
	}
	for app := range keys.webhooks {
		if keys.webhookKeys[app] != nil {
			continue
		}
		err := fmt.Errorf("app %q has a webhook and no API key: name it in CULVERT_WEBHOOKS as in CULVERT_API_KEYS", app)
		if b.keys.Load() == nil {
			return err
		}
		b.log.Warn("an app gets no webhooks", "error", err) // a refusal would keep a revoked key in force
	}
	b.keys.Store(keys)
	return nil
}

func (b *Broker) appOf(r *http.Request) (string, error) {
	app, ok := b.keys.Load().apps[digestOf(bearer(r))]
	if !ok {
		return "", reply.Unauthorized("the API key is missing or wrong: send Authorization: Bearer <key>, " +
			"with a key from the broker's CULVERT_API_KEYS and without its app: prefix")
	}
	return app, nil
}

func (b *Broker) publicKeys(*http.Request) (any, error) { return b.keys.Load().signer.Keys(), nil }
