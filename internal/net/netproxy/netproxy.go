// Package netproxy connects clients through a forward proxy. It opens a tunnel and nothing more, so TLS and its pins
// are checked against the server at the far end.
package netproxy

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/net/proxy"
)

const (
	maxReplySize = 64 << 10
	// tunnelTimeout ends the wait for a silent proxy. net/http dials with no deadline, whatever its request has.
	tunnelTimeout = 30 * time.Second
)

var defaultPorts = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}

// Network opens TCP connections. It uses proxies only if it also has a Proxy method, as the system's network does.
type Network interface {
	Dial(ctx context.Context, address string) (net.Conn, error)
}

// proxyFor returns nil for a direct connection.
func proxyFor(network Network, target *url.URL) (*url.URL, error) {
	if chooser, ok := network.(interface {
		Proxy(target *url.URL) (*url.URL, error)
	}); ok {
		return chooser.Proxy(target)
	}
	return nil, nil
}

// Configure makes a transport reach servers of one scheme, "http" or "https", over a network.
func Configure(transport *http.Transport, network Network, scheme string) {
	if scheme == "http" { // proxies forward plain requests, and many refuse to tunnel them
		transport.Proxy = func(request *http.Request) (*url.URL, error) { return proxyFor(network, request.URL) }
		transport.DialContext = direct{network}.DialContext
		return
	}
	// Left to itself, net/http would check an https:// proxy's certificate against the server's pin.
	transport.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) {
		return Dial(ctx, network, scheme, address)
	}
}

// Dial connects to the host:port of a server whose scheme is "http" or "https". The context bounds the dial alone.
func Dial(ctx context.Context, network Network, scheme, address string) (net.Conn, error) {
	via, err := proxyFor(network, &url.URL{Scheme: scheme, Host: address})
	if err != nil {
		return nil, err
	}
	if via == nil {
		return network.Dial(ctx, address)
	}
	ctx, cancel := context.WithTimeout(ctx, tunnelTimeout)
	defer cancel()
	conn, err := tunnel(ctx, network, via, address)
	if err != nil {
		// The proxy's URL is not quoted whole, as it may hold a password.
		return nil, fmt.Errorf("reach %s through the proxy %s: %w: check HTTPS_PROXY and HTTP_PROXY, or list the server in NO_PROXY",
			address, via.Host, err)
	}
	return conn, nil
}

func tunnel(ctx context.Context, network Network, via *url.URL, address string) (net.Conn, error) {
	port, known := defaultPorts[via.Scheme]
	if !known {
		return nil, fmt.Errorf("its scheme is %q, and must be http, https or socks5", via.Scheme)
	}
	if via.Scheme == "socks5" || via.Scheme == "socks5h" {
		socks, err := proxy.FromURL(via, direct{network})
		if err != nil {
			return nil, err
		}
		return socks.(proxy.ContextDialer).DialContext(ctx, "tcp", address)
	}
	socket, err := network.Dial(ctx, net.JoinHostPort(via.Hostname(), cmp.Or(via.Port(), port)))
	if err != nil {
		return nil, err
	}
	conn := socket
	if via.Scheme == "https" {
		conn = secureTunnel{tls.Client(socket, &tls.Config{ServerName: via.Hostname()})}
	}
	stopWatching := context.AfterFunc(ctx, func() { _ = socket.Close() })
	err = connect(conn, via.User, address)
	if !stopWatching() {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	return conn, nil
}

// connect reads nothing of the server's, since in TLS and HTTP the client speaks first.
func connect(conn net.Conn, user *url.Userinfo, address string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	reply, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxReplySize)), request) //nolint:bodyclose // the body is the tunnel
	if err != nil {
		return err
	}
	if reply.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %d %s", reply.StatusCode, http.StatusText(reply.StatusCode))
	}
	return nil
}

// secureTunnel closes without TLS's farewell, which would wait on a proxy that has stopped reading.
type secureTunnel struct{ *tls.Conn }

func (t secureTunnel) Close() error { return t.NetConn().Close() }

// direct gives a network the methods that libraries dial with.
type direct struct{ network Network }

func (d direct) DialContext(ctx context.Context, _, address string) (net.Conn, error) {
	return d.network.Dial(ctx, address)
}

func (d direct) Dial(_, address string) (net.Conn, error) {
	return d.network.Dial(context.Background(), address)
}
