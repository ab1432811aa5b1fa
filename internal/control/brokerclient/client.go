// Package brokerclient calls a broker's HTTP API, for players, game servers and relays alike.
package brokerclient

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/internal/net/netproxy"
	"github.com/culvert/culvert/internal/net/network"
	"github.com/culvert/culvert/pipe"
)

const (
	// maxReplySize leaves room for the most tickets with the longest names.
	maxReplySize = 16 << 20
	// callTimeout ends a call whose context has no deadline of its own.
	callTimeout = 30 * time.Second
	// idleTimeout is under the broker's, so that a request is not sent on a connection it is closing.
	idleTimeout = 45 * time.Second
)

// Config says where a broker is and how to recognise it.
type Config struct {
	// URL may have a path prefix.
	URL string
	// Pin is the hash of the broker's own key. Without one, its certificate is checked against RootCAs.
	Pin string
	// RootCAs are the system's when nil.
	RootCAs *x509.CertPool
	// AllowPlaintext permits an http:// URL off loopback.
	AllowPlaintext bool
	Network        network.Network
	// Sign, if set, adds to the headers of each request.
	Sign func(header http.Header, body []byte)
}

// Client calls one broker. It is safe for concurrent use.
type Client struct {
	base string
	http http.Client
	sign func(http.Header, []byte)
}

// New checks the configuration. It does not connect.
func New(config Config) (*Client, error) {
	base, err := ParseURL(config.URL)
	if err != nil {
		return nil, err
	}
	if base.Scheme == "http" && config.Pin != "" {
		return nil, fmt.Errorf("a pin cannot be checked at %s: use https://, or give no pin", base)
	}
	if base.Scheme == "http" && !config.AllowPlaintext && !trust.IsLoopback(base.Hostname()) {
		return nil, fmt.Errorf("%s would carry secrets in the clear: use https://, or allow plaintext", base)
	}
	tlsConfig, err := trust.BrokerClient(config.Pin, config.RootCAs)
	if err != nil {
		return nil, err
	}
	sockets := &http.Transport{
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: 10 * time.Second,
		IdleConnTimeout:     idleTimeout,
		MaxIdleConnsPerHost: 16,
	}
	netproxy.Configure(sockets, cmp.Or(config.Network, network.System), base.Scheme)
	client := newClient(base.String(), sockets)
	client.sign = config.Sign
	return client, nil
}

func newClient(base string, via http.RoundTripper) *Client {
	// A broker never redirects, and following something else's redirect would hand it the secret.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{base: base, http: http.Client{Transport: via, CheckRedirect: stay, Timeout: callTimeout}}
}

// ParseURL checks a broker's URL and strips any trailing slash.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimRight(text, "/"))
	switch malformed := err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https"; {
	case malformed && strings.Contains(text, "@"): // it may hold a password, so it is not quoted
		return nil, errors.New("the broker URL is not of the form https://host:port")
	case malformed:
		return nil, fmt.Errorf("broker URL %q is not of the form https://host:port", text)
	case u.User != nil || u.RawQuery != "" || u.ForceQuery || u.Fragment != "":
		return nil, errors.New("the broker URL has a user, query or fragment: give only scheme, host, port and path")
	}
	return u, nil
}

// Do sends in as JSON and decodes the reply into out. Either may be nil. A refusal is an [*api.Error].
func (c *Client) Do(ctx context.Context, method, path, bearer string, in, out any) error {
	var body []byte
	if in != nil {
		var err error
		if body, err = json.Marshal(in); err != nil {
			return fmt.Errorf("encode the request: %w", err)
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	if in != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if bearer != "" {
		request.Header.Set("Authorization", "Bearer "+bearer)
	}
	if c.sign != nil {
		c.sign(request.Header, body)
	}
	// Every route is safe to repeat. This unsent header lets net/http retry when a kept connection proves dead.
	request.Header["Idempotency-Key"] = nil

	response, err := c.http.Do(request)
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown || errors.As(err, new(x509.HostnameError)) {
		return fmt.Errorf("%w; if the broker has no certificate, give the pin that it prints (--broker-pin)", err)
	}
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	reply, err := io.ReadAll(io.LimitReader(response.Body, maxReplySize+1))
	switch {
	case err != nil:
		return fmt.Errorf("read the reply from %s: %w", c.base, err)
	case len(reply) > maxReplySize:
		return fmt.Errorf("the reply from %s is over %d bytes: check that it is a broker", c.base, maxReplySize)
	case response.StatusCode/100 != 2, response.StatusCode == http.StatusAccepted: // 202 is for an unconfirmed order
		return c.refusal(response, reply)
	case out == nil:
		return nil
	}
	if err := json.Unmarshal(reply, out); err != nil {
		return fmt.Errorf("the reply from %s is not a broker's: %w", c.base, err)
	}
	return nil
}

func (c *Client) refusal(response *http.Response, body []byte) *api.Error {
	var reply api.ErrorReply
	if json.Unmarshal(body, &reply) != nil || reply.Error == nil || reply.Error.Code == "" {
		// A proxy or some other server answered, so nothing is known of what the broker would say.
		reply.Error = &api.Error{Code: api.ErrUnavailable, Message: fmt.Sprintf(
			"%s answered HTTP %d, not as a broker does: check the URL, its scheme and any proxy",
			c.base, response.StatusCode)}
	}
	reply.Error.Status = response.StatusCode
	if seconds, err := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16); err == nil {
		reply.Error.RetryAfter = time.Duration(seconds) * time.Second
	}
	return reply.Error
}

// Renew trades a renewal secret for a fresh ticket to the same grant. lostRun, unless it is empty, is the run of the
// relay that the caller has lost or finds silent, which the broker may then check.
func (c *Client) Renew(ctx context.Context, secret, lostRun string) (api.Ticket, error) {
	path := "/v1/tokens/renew"
	if lostRun != "" {
		path += "?lost=" + url.QueryEscape(lostRun)
	}
	var ticket api.Ticket
	err := c.Do(ctx, http.MethodPost, path, secret, nil, &ticket)
	return ticket, err
}

// Close drops the connections that are kept between calls.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Local returns a client of a broker in this process, which needs no address or certificate to be reached.
func Local(broker http.Handler) *Client { return newClient("http://localhost", localTransport{broker}) }

type localTransport struct{ broker http.Handler }

func (t localTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	reply := &localReply{header: http.Header{}, status: http.StatusOK}
	t.broker.ServeHTTP(reply, request.Clone(request.Context()))
	return &http.Response{StatusCode: reply.status, Header: reply.header, Body: io.NopCloser(reply)}, nil
}

type localReply struct {
	bytes.Buffer
	header http.Header
	status int
}

func (r *localReply) Header() http.Header    { return r.header }
func (r *localReply) WriteHeader(status int) { r.status = status }

// CheckName refuses a name as the broker would.
func CheckName(field, name string) error {
	if err := pipe.CheckName(name); err != nil {
		return &api.Error{Code: api.ErrInvalidRequest, Status: http.StatusBadRequest, Message: field + " " + err.Error()}
	}
	return nil
}

// Path adds a name to a path as one segment. One that is empty or ".." would lead to another route, and is refused.
func Path(prefix, field, name string) (string, error) {
	if err := CheckName(field, name); err != nil {
		return "", err
	}
	return prefix + url.PathEscape(name), nil
}

// PlayerPath is the path of a player under a match's or a room's, narrowed to a pipe unless that is empty.
func PlayerPath(prefix, player, pipe string) (string, error) {
	path, err := Path(prefix+"/players/", "player", player)
	if pipe != "" {
		path += "?pipe=" + url.QueryEscape(pipe)
	}
	return path, err
}
