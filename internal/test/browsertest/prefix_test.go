package browsertest

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/culvert/culvert/internal/test/e2e"
)

// prefixProxy serves a broker under a path, as a proxy may, and sees that no URL holds the token.
type prefixProxy struct {
	url    string
	target atomic.Pointer[url.URL]
}

func startPrefixProxy(t *testing.T, token string) *prefixProxy {
	p := &prefixProxy{}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.RequestURI+r.Referer(), token) {
			t.Errorf("the token is in the URL %s", r.RequestURI)
		}
		http.StripPrefix("/culvert", e2e.Buffered(httputil.NewSingleHostReverseProxy(p.target.Load()))).ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	p.url = proxy.URL + "/culvert"
	return p
}

func behindPrefix(t *testing.T, brokerURL, token string) string {
	target, err := url.Parse(brokerURL)
	must(t, err)
	proxy := startPrefixProxy(t, token)
	proxy.target.Store(target)
	return proxy.url
}

func TestPlaygroundUnderAPathPrefix(t *testing.T) {
	dev := startDev(t)
	newBrowser(t).enter(behindPrefix(t, dev.url, apiKey)+"/", "alice", "")
}

func TestSDKWithABrokerUnderAPathPrefix(t *testing.T) {
	proxy := startPrefixProxy(t, apiKey)
	f := &fleet{server: startBroker(t, "--public-url="+proxy.url)}
	f.Stdout.Await(" pin=") // ends the line that has the broker's own address
	address := regexp.MustCompile(`"broker listening" address=(\S+)`).FindStringSubmatch(f.Stdout.String())[1]
	proxy.target.Store(&url.URL{Scheme: "http", Host: address})
	f.startRelay("0")

	web := newBrowser(t).openGame(gameSite(t))
	ticket := f.ticket("m", "game", "alice")
	ticket.Broker += "/"
	web.want("eu", "return (await findRegion(%s)).best", ticket.Broker)
	web.want("unknown_room", `return failure((await import("/room/index.js")).findRoom(%s, %s))`, ticket.Broker, "ABCDEFGH")
	web.exec("globalThis.p = await new Client().join(%s)", ticket)
	for range 2 { // the second renewal goes to the URL in the first one's ticket
		f.restartRelay()
		web.want("rejoined", `return (await next(p, "rejoined")).type`)
	}
}
