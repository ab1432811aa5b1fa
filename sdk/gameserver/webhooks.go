package gameserver

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/webhook"
)

// WebhookSecret is what any Standard Webhooks library takes. It does not give away the API key.
func WebhookSecret(apiKey string) string { return webhook.KeyOf(strings.TrimSpace(apiKey)).Secret() }

// VerifyWebhook returns the event in a request's headers and unchanged body, or [api.ErrUnauthorized] unless a broker has
// just sent it. The event may have come before: check its ID.
func VerifyWebhook(apiKey string, header http.Header, body []byte) (api.Event, error) {
	if apiKey = strings.TrimSpace(apiKey); apiKey == "" { // or anyone could sign
		return api.Event{}, errors.New("no API key: give one of the keys in the broker's CULVERT_API_KEYS")
	}
	if err := webhook.KeyOf(apiKey).Verify(time.Now(), header, body); err != nil {
		return api.Event{}, &api.Error{Code: api.ErrUnauthorized, Status: http.StatusUnauthorized, Message: err.Error()}
	}
	event := api.Event{ID: header.Get(webhook.IDHeader)}
	if err := json.Unmarshal(body, &event); err != nil {
		return api.Event{}, fmt.Errorf("the webhook is not an event: %w", err)
	}
	return event, nil
}
