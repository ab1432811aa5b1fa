package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"
	"github.com/quic-go/quic-go/qlogwriter"
	"github.com/quic-go/webtransport-go"

	"github.com/culvert/culvert/pipe"
)

const (
	webTransportName = "webtransport"
	webTransportPath = "/v1/pipes"
)

// Safari refuses a server that announces no limits for a session. These are out of reach, as QUIC's own limits already
// bound the connection, which has one session.
var sessionLimits = &webtransport.Config{MaxIncomingStreams: 1 << 60, MaxIncomingUniStreams: 1 << 60, MaxIncomingData: 1 << 60}

// WebTransport is how a browser gets what [QUIC] gives: one session's first stream, and its datagrams. Its connections
// are [DatagramConn]s, and its URLs are https://host:port/v1/pipes. To serve both on one port, use [QUIC.WebTransport].
// The zero value is ready to use.
type WebTransport struct {
	Network Network
}

// Name returns "webtransport".
func (WebTransport) Name() string { return webTransportName }

// Listen binds a UDP address, which takes plain QUIC too.
func (w WebTransport) Listen(address string, config *tls.Config) (Listener, error) {
	return w.ListenWith(address, config, ListenOptions{})
}

// ListenWith makes WebTransport [Configurable].
func (w WebTransport) ListenWith(address string, config *tls.Config, options ListenOptions) (Listener, error) {
	return QUIC{Network: w.Network, WebTransport: true}.ListenWith(address, config, options)
}

// Dial connects from a socket of its own, which is closed with the connection.
func (w WebTransport) Dial(ctx context.Context, rawURL string, config *tls.Config) (Conn, error) {
	conn, err := w.dial(ctx, rawURL, config)
	if err != nil {
		return nil, fmt.Errorf("dial %s: %w", rawURL, nameRefusal(err))
	}
	return conn, nil
}

func (w WebTransport) dial(ctx context.Context, rawURL string, config *tls.Config) (_ Conn, err error) {
	carrier, err := dialQUIC(ctx, w.Network, "https", rawURL, config, http3.NextProtoH3, http3Config(noStreams))
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = carrier.Close()
		}
	}()
	watchOf(carrier).begin()
	client, err := new(webtransport.Transport).NewClientConn(carrier.session)
	if err != nil {
		return nil, err
	}
	// The library waits for the answer to its request without the context.
	unhook := context.AfterFunc(ctx, func() { _ = carrier.Close() })
	_, session, err := client.Dial(ctx, rawURL, nil) //nolint:bodyclose // the body is the session
	if !unhook() {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		return nil, err
	}
	conn := newWebTransportConn(carrier, session)
	if err := conn.open(session.OpenStream()); err != nil {
		return nil, err
	}
	return conn, nil
}

// http3Config adds to a connection what HTTP/3 needs: its control and header streams, and a few extensions.
func http3Config(incomingStreams int64) *quic.Config {
	config := quicConfig(incomingStreams)
	config.MaxIncomingUniStreams = 8 // three, and any that a browser opens to see that unknown ones are skipped
	config.EnableStreamResetPartialDelivery = true
	config.Tracer = func(context.Context, bool, quic.ConnectionID) qlogwriter.Trace { return new(overflowWatch) }
	return config
}

type webTransportConn struct {
	*lazyStream
	carrier *quicConn
	session *webtransport.Session
	*overflowWatch
}

func newWebTransportConn(carrier *quicConn, session *webtransport.Session) *webTransportConn {
	return &webTransportConn{newLazyStream(session.AcceptStream), carrier, session, watchOf(carrier)}
}

// errPageLeft stands for a Close that a browser may have discarded with its tab.
var errPageLeft = &pipe.Error{Reason: pipe.ErrLeft, Message: "the page has closed", Remote: true}

// Read takes a clean end of the stream for a leave. That is all that Firefox is sure to send when a tab closes.
func (c *webTransportConn) Read(p []byte) (int, error) {
	n, err := c.lazyStream.Read(p)
	if errors.Is(err, io.EOF) {
		err = errPageLeft
	}
	return n, err
}

func (c *webTransportConn) SendDatagram(p []byte) error { return c.session.SendDatagram(p) }

func (c *webTransportConn) ReceiveDatagram() ([]byte, error) {
	datagram, err := c.session.ReceiveDatagram(context.Background())
	if err == nil {
		c.queued.Add(-1)
	}
	return datagram, err
}

func (c *webTransportConn) Info() Info {
	info := c.carrier.Info()
	info.Transport = webTransportName
	return info
}

// Close ends the QUIC connection, which has no other session.
func (c *webTransportConn) Close() error { return c.carrier.Close() }
