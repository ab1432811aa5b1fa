package webtest

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/culvert/culvert/internal/test/e2e"
	"github.com/culvert/culvert/internal/test/redistest"
	"github.com/culvert/culvert/internal/test/testneed"
)

// outageRig is a broker, its Redis and a relay, each of which can fail alone, and an operator who watches them.
type outageRig struct {
	operator
	redis       *redistest.Server
	broker      *server
	startBroker func() *server
	relay       *e2e.Process
}

func TestConsoleThroughOutages(t *testing.T) {
	t.Parallel()
	b, redis := newBrowser(t), redistest.Start(t, redistest.Options{})
	shell, port := withSecrets.With("CULVERT_SIGNING_KEY="+withSecrets.Run(t, "keygen").ExpectSuccess()), testneed.Port(t)
	r := &outageRig{redis: redis, startBroker: func() *server {
		return startServer(t, shell, "broker", "--bind=127.0.0.1", fmt.Sprint("--broker-port=", port), "--redis", redis.URL())
	}}
	r.broker = r.startBroker()
	r.relay = withSecrets.Start(t, "relay", "--bind=127.0.0.1", "--region=eu", "--relay-id=eu-1", "--broker", r.broker.url,
		"--pipe-port=0", "--port=0", "--disable-http")
	r.operator = operator{b.open(r.broker.url + "/console")}
	r.hurry()
	r.keys(adminToken + kb.Enter)
	r.awaitText("#relays-table", "ready")
	r.broker.flooder("Duel", "alice")

	r.brokerStops()
	r.brokerHangs()
	r.redisStops()
	r.relayHangs()
	r.relayShutsDown()
	r.proxyFails(b)
}

const trafficLine = "document.querySelector('.chart .series-0')?.getAttribute('d')"

func (r *outageRig) awaitLive() {
	r.Helper()
	r.await("!document.querySelector('.stale') && document.querySelector('#status').innerText.trim() === ''")
}

func (r *outageRig) awaitStale(problem string) {
	r.Helper()
	r.awaitText("#problem", problem)
	r.awaitText("#age", "s old")
	r.await("[...document.querySelectorAll('#view .card')].every((card) => getComputedStyle(card, '::after').content.includes('s old'))")
}

func (r *outageRig) brokerStops() {
	r.await(trafficLine + "?.split('L').length > 2")
	r.look("outage-before")
	r.broker.Kill()
	r.awaitStale("cannot be reached")
	r.awaitText("[aria-label=Traffic]", "In unknown")
	r.confirmAfter("Drain eu-1", func() {})
	r.awaitText("#notice.doubt", "was not confirmed")
	r.look("outage-during")

	r.broker = r.startBroker()
	r.awaitLive()
	r.await(trafficLine + ".split('M').length > 2 && /L[^M]*L[^M]*$/.test(" + trafficLine + ")")
	r.await("!document.body.innerText.includes('reached')")
	r.look("outage-after")
}

func (r *outageRig) brokerHangs() {
	r.click("Matches")
	r.click("Duel")
	r.awaitRows("members", 1)
	r.broker.Signal(syscall.SIGSTOP)
	r.awaitStale("is not answering") // well before a request's own time is up
	r.exec("globalThis.timeout = AbortSignal.timeout; AbortSignal.timeout = () => timeout.call(AbortSignal, 100)")
	r.confirmAfter("Kick alice", func() {})
	r.awaitText("#notice.problem", "was not sent")
	r.look("outage-match")
	r.click("Fleet")
	r.confirmAfter("Drain eu-1", func() {})
	r.awaitText("#notice.doubt", "may still take effect")
	r.exec("AbortSignal.timeout = timeout")
	r.broker.Signal(syscall.SIGCONT)
	r.awaitLive()
}

func (r *outageRig) redisStops() {
	r.redis.Stop()
	r.awaitStale("store does not answer")
	r.do(chromedp.Reload())
	r.hurry()
	r.awaitText("#problem", "store does not answer")
	r.want(true, "return document.querySelector('#sign-in').hidden")
	r.look("outage-reload")
	r.search("player", "alice")
	r.await("document.querySelector('.failing #matches-table')")

	r.redis.Restart()
	r.awaitText("#problem", "waiting to hear from the relays") // and not that nobody has that name
	r.awaitRows("matches", 1)
	r.awaitLive()
}

func (r *outageRig) relayHangs() {
	r.click("Fleet")
	r.await("document.querySelector('#relays-table button') && !document.querySelector('.stale')")
	// The order that was given up on may have been taken.
	if eval[bool](r.tab, "return document.querySelector('.state-draining') !== null") {
		r.click("Undrain eu-1")
	}
	r.confirmAfter("Drain eu-1", func() { r.relay.Signal(syscall.SIGSTOP) })
	r.awaitText("#notice.doubt", "is not confirmed. The order is stored")
	r.awaitText("#relays-table .state", "dead")
	r.look("outage-relay")
	for _, list := range []string{"rooms", "matches"} {
		r.visit("#" + list)
		r.awaitText(".caveat:has(+ #"+list+"-table)", "leaves out whatever was on relay eu-1")
	}
	r.photograph("outage-list")
	r.relay.Signal(syscall.SIGCONT)
	r.await("document.querySelector('.caveat:empty')")
	r.click("Fleet")
	r.click("Undrain eu-1")
	r.awaitText("#notice.done", "has stopped draining")
	r.awaitText("#relays-table .state", "ready")
}

func (r *outageRig) relayShutsDown() {
	r.relay.Signal(syscall.SIGTERM)
	r.click("Undrain eu-1")
	r.awaitText("#notice.problem", "is shutting down")
}

func (r *outageRig) proxyFails(b *browser) {
	target, err := url.Parse(r.broker.url)
	must(r.T, err)
	routes := http.NewServeMux()
	routes.Handle("/", httputil.NewSingleHostReverseProxy(target))
	routes.HandleFunc("/v1/", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "<h1>Bad Gateway</h1>", http.StatusBadGateway)
	})
	proxy := httptest.NewServer(routes)
	r.Cleanup(proxy.Close)
	for origin, token := range map[string]string{proxy.URL: adminToken, r.broker.url: strings.ToUpper(adminToken)} {
		o := operator{b.open(origin)}
		o.exec("sessionStorage.setItem('culvert-admin-token', %s)", token)
		if o.do(chromedp.Reload()); token == adminToken {
			o.awaitText("#problem", "status 502")
			o.want(true, "return sessionStorage.length === 1 && document.querySelector('#sign-in').hidden")
		} else {
			o.awaitText("#refusal", "missing or wrong")
			o.want(0, "return sessionStorage.length")
		}
	}
}
