package netaddr

import (
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/culvert/culvert/internal/limit"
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
		if got := limit.Client(Origin(request, proxies)).String(); got != want {
			t.Errorf("%s with %v: got %s, want %s", request.RemoteAddr, request.Header, got, want)
		}
	}
	if _, err := ParseProxies("10.0.0.7,nginx"); err == nil || !strings.Contains(err.Error(), `"nginx"`) {
		t.Errorf("got %v for a name", err)
	}
}

func FuzzForwardedFor(f *testing.F) {
	f.Add("10.0.0.7, [::1]:80,,")
	proxies := []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}
	f.Fuzz(func(t *testing.T, invented string) {
		for _, request := range []*http.Request{from("192.0.2.1:5", invented), from("10.0.0.7:5", invented+",192.0.2.1")} {
			if got := limit.Client(Origin(request, proxies)).String(); got != "192.0.2.1/32" {
				t.Errorf("the client passed for %s", got)
			}
		}
	})
}
