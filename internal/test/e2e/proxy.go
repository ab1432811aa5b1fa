package e2e

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
)

const maxProxiedBody = 16 << 20

// Buffered reads each request's body before a reverse proxy gets it. Go's server closes the body as the answer begins,
// and a proxy that has yet to read the body's end then drops its upstream connection, which cuts the answer short.
func Buffered(proxy http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxProxiedBody))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		r = r.Clone(r.Context())
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(w, r)
	})
}

// PrefixProxy serves its target under a path prefix, and nothing outside it.
type PrefixProxy struct {
	// URL ends with a slash.
	URL string

	t      testing.TB
	target atomic.Pointer[url.URL]
}

// StartPrefixProxy returns a proxy with no target yet. It fails the test if any URL holds the secret.
func StartPrefixProxy(t testing.TB, secret string) *PrefixProxy {
	const prefix = "/some/prefix"
	p := &PrefixProxy{t: t}
	proxy := http.StripPrefix(prefix, Buffered(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(p.target.Load())
			r.Out.Host = r.In.Host
		},
	}))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.RequestURI+r.Referer(), secret) {
			t.Errorf("the secret is in the URL %s", r.RequestURI)
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	p.URL = server.URL + prefix + "/"
	return p
}

// LeadTo sets the URL that requests are passed to.
func (p *PrefixProxy) LeadTo(target string) {
	p.t.Helper()
	u, err := url.Parse(target)
	if err != nil {
		p.t.Fatal(err)
	}
	p.target.Store(u)
}
