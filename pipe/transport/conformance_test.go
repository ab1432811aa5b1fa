package transport_test

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"testing"

	"github.com/culvert/culvert/internal/net/probe"
	"github.com/culvert/culvert/internal/test/testtransport"
	"github.com/culvert/culvert/internal/web/httpserve"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/pipe/transport/transporttest"
)

func TestConformance(t *testing.T) {
	for _, tr := range []transport.Transport{
		transport.QUIC{}, transport.WebTransport{}, transport.WebSocket{}, testtransport.Transport{},
		withOptions{transport.QUIC{}, transport.ListenOptions{AnswerProbes: true}},
		withOptions{transport.WebSocket{}, servedBy(httpserve.Config{})},
	} {
		t.Run(tr.Name(), func(t *testing.T) { transporttest.Run(t, tr) })
	}
}

type withOptions struct {
	transport.Configurable
	options transport.ListenOptions
}

func (w withOptions) Listen(address string, config *tls.Config) (transport.Listener, error) {
	return w.ListenWith(address, config, w.options)
}

// servedBy gives a listener the HTTP server that a relay does.
func servedBy(server httpserve.Config) transport.ListenOptions {
	return transport.ListenOptions{ServeHTTP: func(ctx context.Context, l net.Listener, h http.Handler, config *tls.Config) error {
		server := server
		server.TLS, server.Abrupt = config, true
		return httpserve.Run(ctx, l, httpserve.WithProbes(h), server)
	}}
}

func TestAnyPageMayProbeOverHTTP(t *testing.T) {
	listener := must(transport.WebSocket{Plaintext: true}.ListenWith("127.0.0.1:0", nil, servedBy(httpserve.Config{})))
	defer listener.Close()
	response, err := http.Get("http://" + must(url.Parse(listener.Endpoints("127.0.0.1")[0].URL)).Host + probe.Path)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusNoContent || response.Close ||
		response.Header.Get("Access-Control-Allow-Origin") != "*" || response.Header.Get("Cache-Control") != "no-store" {
		t.Errorf("got %+v", response)
	}
}
