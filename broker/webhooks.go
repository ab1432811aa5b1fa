package broker

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/culvert/culvert/broker/internal/journal"
	"github.com/culvert/culvert/internal/control/webhook"
	"github.com/culvert/culvert/internal/net/netproxy"
	"github.com/culvert/culvert/pipe/transport"
)

const (
	webhookTimeout = 5 * time.Second
	// maxWebhookReply is read so that the connection can be used again.
	maxWebhookReply = 64 << 10
)

// Why events are dropped.
const (
	dropBacklog    = "backlog_full"
	dropTooOld     = "too_old"
	dropStoreFull  = "store_full"
	dropUnreadable = "unreadable"
)

// webhooks posts events, and counts what becomes of them.
type webhooks struct {
	log           *slog.Logger
	clients       map[string]*http.Client // by scheme
	news          notices                 // by app
	apps          sync.Map                // of *appWebhooks, by app
	posts, drops  *prometheus.CounterVec
	waitingMetric *prometheus.GaugeVec
}

type appWebhooks struct {
	logFailure, logDrop rate.Sometimes
	waiting             atomic.Int64 // matches with undelivered events
}

func newWebhooks(network transport.Network, log *slog.Logger) *webhooks {
	w := &webhooks{
		log: log, clients: map[string]*http.Client{},
		posts: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "culvert_broker_webhooks_total", Help: "Webhooks posted, by whether the endpoint took them.",
		}, []string{"app", "result"}),
		drops: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "culvert_broker_event_drops_total", Help: "Events given up.",
		}, []string{"app", "reason"}),
		waitingMetric: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "culvert_broker_webhook_backlog_matches", Help: "Matches in the fleet that have undelivered events. Every broker reports them all.",
		}, []string{"app"}),
	}
	for _, scheme := range []string{"http", "https"} {
		sockets := &http.Transport{MaxIdleConnsPerHost: concurrentMatches, IdleConnTimeout: time.Minute, TLSHandshakeTimeout: webhookTimeout}
		netproxy.Configure(sockets, cmp.Or(network, transport.System), scheme)
		stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		w.clients[scheme] = &http.Client{Transport: sockets, CheckRedirect: stay, Timeout: webhookTimeout}
	}
	return w
}

func (w *webhooks) close() {
	for _, client := range w.clients {
		client.CloseIdleConnections()
	}
}

func (w *webhooks) of(app string) *appWebhooks {
	state, _ := w.apps.LoadOrStore(app,
		&appWebhooks{logFailure: rate.Sometimes{Interval: time.Minute}, logDrop: rate.Sometimes{Interval: time.Minute}})
	return state.(*appWebhooks)
}

func (w *webhooks) waitingOf(app string) int { return int(w.of(app).waiting.Load()) }

func (w *webhooks) setWaiting(app string, matches int) {
	w.waitingMetric.WithLabelValues(app).Set(float64(matches))
	w.of(app).waiting.Store(int64(matches))
}

func (w *webhooks) drop(app, reason string, events int) {
	if events > 0 {
		w.drops.WithLabelValues(app, reason).Add(float64(events))
		w.of(app).logDrop.Do(func() {
			w.log.Error("events are being dropped: check the app's webhook endpoint, and the store", "app", app, "reason", reason)
		})
	}
}

// deliver signs with the keys that the app has at this moment.
func (w *webhooks) deliver(ctx context.Context, keys *keyring, event journal.Event) (delivered bool) {
	app := event.Body.Data.App
	err := errors.New("this broker has no URL or no API key for the app: give all brokers the same CULVERT_WEBHOOKS")
	if endpoint, signers := keys.webhooks[app], keys.webhookKeys[app]; endpoint != "" && len(signers) > 0 {
		err = w.post(ctx, endpoint, signers, event)
	}
	if err == nil {
		w.posts.WithLabelValues(app, "delivered").Inc()
	} else if ctx.Err() == nil {
		w.posts.WithLabelValues(app, "failed").Inc()
		w.of(app).logFailure.Do(func() { w.log.Warn("a webhook failed, and will be tried again", "app", app, "error", err) })
	}
	return err == nil
}

func (w *webhooks) post(ctx context.Context, endpoint string, keys []webhook.Key, event journal.Event) error {
	body, err := json.Marshal(event.Body)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "culvert")
	request.Header["Idempotency-Key"] = nil // unsent, it lets net/http retry when a kept connection proves dead
	webhook.Sign(time.Now(), request.Header, event.ID, body, keys)
	response, err := w.clients[request.URL.Scheme].Do(request)
	if err != nil {
		return cmp.Or(errors.Unwrap(err), err) // without the URL, which may hold a secret
	}
	defer func() { _ = response.Body.Close() }()
	_, _ = io.CopyN(io.Discard, response.Body, maxWebhookReply)
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the endpoint answered HTTP %d: it must answer 2xx, and redirects are not followed", response.StatusCode)
	}
	return nil
}

// checkWebhooks quotes no URL, since one may hold a secret.
func checkWebhooks(urls map[string]string) error {
	for app, text := range urls {
		if u, err := url.Parse(text); err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
			return fmt.Errorf("the webhook of app %q is not a URL: write app:https://host/path", app)
		}
	}
	return nil
}
