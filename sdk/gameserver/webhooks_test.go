package gameserver

import (
	"errors"
	"net/http"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/webhook"
)

func TestWebhooksVerifyAsTheStandardLibraryDoes(t *testing.T) {
	const body = `{"type":"member.left","data":{"player":"é","bytesSent":5}}`
	for name, test := range map[string]struct {
		key, body string
		age       time.Duration
		valid     bool
	}{
		"the first key":  {"old", body, 0, true},
		"the second key": {"new", body, 4 * time.Minute, true},
		"another key":    {"other", body, 0, false},
		"a changed body": {"new", body + " ", 0, false},
		"an old one":     {"new", body, 6 * time.Minute, false},
		"a future one":   {"new", body, -6 * time.Minute, false},
	} {
		header := http.Header{}
		webhook.Sign(time.Now().Add(-test.age), header, "evt_1", []byte(body), []webhook.Key{webhook.KeyOf("old"), webhook.KeyOf("new")})
		standard, err := standardwebhooks.NewWebhook(WebhookSecret(test.key))
		if err != nil {
			t.Fatal(err)
		}
		if err := standard.Verify([]byte(test.body), header); (err == nil) != test.valid {
			t.Errorf("%s: the standard library says %v", name, err)
		}
		event, err := VerifyWebhook(test.key, header, []byte(test.body))
		if test.valid && (err != nil || event.ID != "evt_1" || event.Data.BytesSent != 5) || !test.valid && !errors.Is(err, api.ErrUnauthorized) {
			t.Errorf("%s: got %+v, %v", name, event, err)
		}
	}
}

func TestAnEmptyKeyVerifiesNothing(t *testing.T) {
	header := http.Header{}
	webhook.Sign(time.Now(), header, "evt_1", []byte("{}"), []webhook.Key{webhook.KeyOf("")})
	if _, err := VerifyWebhook(" ", header, []byte("{}")); err == nil {
		t.Fatal("a webhook that anyone could sign was accepted")
	}
}
