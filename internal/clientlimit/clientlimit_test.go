package clientlimit

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/pipe"
)

func from(peer string, forwarded ...string) *http.Request {
	return &http.Request{RemoteAddr: peer, Header: http.Header{"X-Forwarded-For": forwarded}}
}

func TestWhoIsTheClient(t *testing.T) {
	proxies, err := ParseProxies(" 10.0.0.7, ::ffff:172.16.0.0/108,")
	if err != nil {
		t.Fatal(err)
	}
	for request, want := range map[*http.Request]string{
		from("[::ffff:192.0.2.1]:5"):                                    "192.0.2.1/32",
		from("[2001:db8::1:2%eth0]:5"):                                  "2001:db8::/64",
		from("192.0.2.1:5", "192.0.2.9"):                                "192.0.2.1/32",
		from("10.0.0.7:5", "192.0.2.9, 192.0.2.1:80"):                   "192.0.2.1/32",
		from("10.0.0.7:5", "192.0.2.9", "192.0.2.1", "172.16.3.4"):      "192.0.2.1/32",
		from("10.0.0.7:5", "10.0.0.7,[2001:db8::1], ::ffff:172.16.3.4"): "2001:db8::/64",
		from("10.0.0.7:5", "192.0.2.9, unknown"):                        "10.0.0.7/32",
	} {
		if got := clientOf(request, proxies).String(); got != want {
			t.Errorf("%s with %v: got %s, want %s", request.RemoteAddr, request.Header, got, want)
		}
	}
	if _, err := ParseProxies("10.0.0.7,nginx"); err == nil || !strings.Contains(err.Error(), `"nginx"`) {
		t.Errorf("got %v for a name", err)
	}
}

func TestRefusalSaysWhenToComeBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter, client := New(Config{PerSecond: 0.25, Burst: 2}), from("192.0.2.1:5")
		if err := errors.Join(limiter.Check(client), limiter.Check(client), limiter.Check(from("192.0.2.2:5"))); err != nil {
			t.Fatal(err)
		}
		refusal, ok := errors.AsType[*api.Error](limiter.Check(client))
		if !ok || refusal.Status != 429 || refusal.Code != pipe.ErrRateLimited || refusal.RetryAfter != 4*time.Second ||
			!strings.Contains(refusal.Message, "0.25 requests a second") {
			t.Fatalf("got %#v", refusal)
		}
		time.Sleep(refusal.RetryAfter)
		if err := limiter.Check(client); err != nil {
			t.Error(err)
		}
	})
}

func TestACrowdNeitherGrowsTheTableNorFreesAFlooder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter, flooder := New(Config{PerSecond: 1, Burst: 1}), from("192.0.2.1:5")
		for i := range 3 * generationSize {
			if i%1000 == 0 && (limiter.Check(flooder) == nil) != (i == 0) {
				t.Fatalf("the flooder got the wrong answer after %d others", i)
			}
			if err := limiter.Check(from(fmt.Sprintf("10.%d.%d.%d:5", i>>16, byte(i>>8), byte(i)))); err != nil {
				t.Fatal(err)
			}
		}
		if size := len(limiter.clients.recent) + len(limiter.clients.older); size > 2*generationSize {
			t.Errorf("it remembers %d clients", size)
		}
	})
}

func FuzzForwardedFor(f *testing.F) {
	f.Add("10.0.0.7, [::1]:80,,")
	proxies := []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}
	f.Fuzz(func(t *testing.T, invented string) {
		for _, request := range []*http.Request{from("192.0.2.1:5", invented), from("10.0.0.7:5", invented+",192.0.2.1")} {
			if got := clientOf(request, proxies).String(); got != "192.0.2.1/32" {
				t.Errorf("the client passed for %s", got)
			}
		}
	})
}
