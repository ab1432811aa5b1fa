package webtest

import (
	"regexp"
	"strings"
	"testing"

	"github.com/culvert/culvert/internal/test/e2e"
)

func behindPrefix(t *testing.T, brokerURL, token string) string {
	proxy := e2e.StartPrefixProxy(t, token)
	proxy.LeadTo(brokerURL)
	return strings.TrimSuffix(proxy.URL, "/")
}

func TestPlaygroundUnderAPathPrefix(t *testing.T) {
	t.Parallel()
	dev := startDev(t)
	newBrowser(t).enter(behindPrefix(t, dev.url, apiKey)+"/", "alice", "")
}

func TestSDKWithABrokerUnderAPathPrefix(t *testing.T) {
	t.Parallel()
	proxy := e2e.StartPrefixProxy(t, apiKey)
	f := &fleet{server: startBroker(t, "--public-url="+strings.TrimSuffix(proxy.URL, "/"))}
	f.Stdout.Await(" pin=") // ends the line that has the broker's own address
	address := regexp.MustCompile(`"broker listening" address=(\S+)`).FindStringSubmatch(f.Stdout.String())[1]
	proxy.LeadTo("http://" + address)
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
