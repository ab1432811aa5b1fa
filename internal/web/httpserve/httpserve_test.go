package httpserve

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/culvert/culvert/internal/limit"
	"github.com/culvert/culvert/internal/test/simnet"
)

const address = "192.0.2.1:80"

type rig struct {
	*testing.T
	network  *simnet.Network
	refusals *limit.Refusals
}

func serving(t *testing.T, config Config, test func(r rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := rig{t, simnet.New(1), limit.NewRefusals()}
		defer r.network.Close()
		listener, err := r.network.Host("192.0.2.1").Listen(address)
		if err != nil {
			t.Fatal(err)
		}
		config.Refused = r.refusals.Count
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		defer running.Wait()
		defer stop()
		running.Go(func() {
			_ = Run(ctx, listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if _, err := ReadBody(r, 0); err != nil {
					http.Error(w, err.Error(), http.StatusBadRequest)
				}
			}), config)
		})
		test(r)
	})
}

func (r rig) dial(from, text string) net.Conn {
	conn, err := r.network.Host(from).Dial(r.Context(), address)
	if err != nil {
		r.Fatal(err)
	}
	_, _ = io.WriteString(conn, text) // the answer shows a failure
	synctest.Wait()
	return conn
}

// answer is the status and body, or "closed".
func answer(conn net.Conn) string {
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return "closed"
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

func (r rig) wantAnswer(conn net.Conn, part string) {
	if r.Helper(); !strings.Contains(answer(conn), part) {
		r.Errorf("the answer lacks %q", part)
	}
}

func (r rig) wantRefusals(want map[string]uint64) {
	r.Helper()
	time.Sleep(2 * idleTimeout)
	if got := r.refusals.ByLabel(); !maps.Equal(got, want) {
		r.Errorf("got refusals %v, want %v", got, want)
	}
}

const (
	get  = "GET / HTTP/1.1\r\nHost: x\r\n\r\n"
	post = "POST / HTTP/1.1\r\nHost: x\r\n"
)

func TestEachLimitOnARequestIsNamedAndCounted(t *testing.T) {
	for name, c := range map[string]struct {
		request, answer, limit string
		after                  time.Duration
	}{
		"within them":   {post + "Content-Length: 4\r\n\r\nbody", "200", "", 0},
		"long headers":  {post + "Cookie: " + strings.Repeat("x", 6000) + "\r\n\r\n", "431", "max_http_header_bytes", 0},
		"declared body": {post + "Content-Length: 999999\r\n\r\n", "--max-http-body-bytes", "max_http_body_bytes", 0},
		"chunked body":  {post + "Transfer-Encoding: chunked\r\n\r\n5\r\nfive!\r\n0\r\n\r\n", "--max-http-body-bytes", "max_http_body_bytes", 0},
		"silence":       {"", "closed", "http_timeout", time.Second},
		"slow headers":  {post, "closed", "http_timeout", time.Second},
		"slow body":     {post + "Content-Length: 4\r\n\r\nb", "--http-timeout", "http_timeout", 3 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			serving(t, Config{Limits: Limits{MaxHeaderBytes: 1000, MaxBodyBytes: 4, Timeout: 3 * time.Second}}, func(r rig) {
				began := time.Now()
				r.wantAnswer(r.dial("192.0.2.2", c.request), c.answer)
				if took := time.Since(began); took < c.after || took > c.after+600*time.Millisecond {
					r.Errorf("it took %v, want %v", took, c.after)
				}
				want := map[string]uint64{c.limit: 1}
				delete(want, "")
				r.wantRefusals(want)
			})
		})
	}
}

func TestConnectionsGiveWayInOrderOfTheirLastRequest(t *testing.T) {
	proxies := []netip.Prefix{netip.MustParsePrefix("10.0.0.7/32")}
	serving(t, Config{Limits: Limits{MaxConnections: 3, MaxConnectionsPerAddress: 1}, TrustedProxies: proxies}, func(r rig) {
		busy, idle := r.dial("192.0.2.2", ""), r.dial("10.0.0.7", "")
		r.wantAnswer(r.dial("192.0.2.2", ""), "429 too many connections (--max-http-connections-per-address)")
		_, _ = io.WriteString(busy, get)
		r.wantAnswer(busy, "200")
		r.wantAnswer(r.dial("10.0.0.7", get), "200")
		r.wantAnswer(r.dial("10.0.0.7", get), "200")
		_, _ = io.WriteString(busy, get)
		_, _ = io.WriteString(idle, get)
		r.wantAnswer(busy, "200")
		r.wantAnswer(idle, "closed")
		r.wantRefusals(map[string]uint64{"max_http_connections": 1, "max_http_connections_per_address": 1})
	})
}

func TestOneAddressCannotKeepAServerBusyWithTLSHandshakes(t *testing.T) {
	config := Config{TLS: new(tls.Config), Limits: Limits{MaxHandshakesPerSecond: 4, MaxConnectionsPerAddress: 3}}
	serving(t, config, func(r rig) {
		for range 10 {
			_ = r.dial("198.51.100.1", "").Close()
			synctest.Wait()
		}
		_ = r.dial("198.51.100.2", "").Close()
		r.wantRefusals(map[string]uint64{"max_http_handshakes_per_second": 7})
	})
}
