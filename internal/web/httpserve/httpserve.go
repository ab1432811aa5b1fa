// Package httpserve runs an HTTP server that faces strangers.
package httpserve

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/culvert/culvert/internal/limit"
	"github.com/culvert/culvert/internal/limit/limitflag"
)

const (
	shutdownTimeout = time.Second
	idleTimeout     = time.Minute
)

// Limits has the fields of transport.HTTPLimits, which says what they mean.
type Limits struct {
	MaxConnections, MaxConnectionsPerAddress int
	MaxHandshakesPerSecond                   int
	MaxHeaderBytes, MaxBodyBytes             int
	Timeout                                  time.Duration
}

// The defaults of [Limits].
const (
	defaultConnections = 16_384
	defaultPerAddress  = 1000
	// defaultHeaderBytes is twice the largest token, and leaves room for the cookies that a browser sends unasked.
	defaultHeaderBytes = 16 << 10
	defaultBodyBytes   = 1 << 20
	defaultTimeout     = 15 * time.Second
)

// LimitNames are those that a server with no Pending of its own can report.
var LimitNames = []string{
	limitflag.HTTPConnections, limitflag.HTTPConnectionsPerAddress, limitflag.HTTPHandshakesPerSecond,
	limitflag.HeaderBytes, limitflag.BodyBytes, limitflag.HTTPTimeout,
}

// Check refuses what no server can work with.
func (l Limits) Check() error {
	if min(l.MaxConnections, l.MaxConnectionsPerAddress, l.MaxHandshakesPerSecond, l.MaxHeaderBytes, l.MaxBodyBytes) < 0 || l.Timeout < 0 {
		return errors.New("a limit on HTTP is negative: give a positive value, or 0 for the default")
	}
	return nil
}

// Config describes a server. The zero value serves plain HTTP within the default limits.
type Config struct {
	Limits         Limits
	TLS            *tls.Config
	TrustedProxies []netip.Prefix
	// Pending, if set, holds the connections in place of the limits on their number.
	Pending *limit.Pending
	// HandshakeRate, if set, bounds how fast connections are taken, in place of the limit on TLS handshakes.
	HandshakeRate *limit.HandshakeRate
	Refused       limitflag.Refused
	// Abrupt closes connections as soon as the server stops, where no request is worth finishing.
	Abrupt bool
	// Logger hears of failed handshakes, at the debug level since any stranger can cause them. It may be nil.
	Logger *slog.Logger
}

func (c Config) withDefaults() Config {
	l := &c.Limits
	l.MaxHeaderBytes, l.MaxBodyBytes = cmp.Or(l.MaxHeaderBytes, defaultHeaderBytes), cmp.Or(l.MaxBodyBytes, defaultBodyBytes)
	l.Timeout = cmp.Or(l.Timeout, defaultTimeout)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	places := cmp.Or(l.MaxConnections, limit.Fit(defaultConnections, 512<<10))
	perAddress := limit.ForAddresses(l.MaxConnectionsPerAddress, min(defaultPerAddress, (places+1)/2), c.TrustedProxies)
	if c.HandshakeRate == nil && c.TLS != nil {
		c.HandshakeRate = limit.NewHTTPHandshakeRate(l.MaxHandshakesPerSecond, perAddress, c.Refused)
	}
	if c.Pending == nil {
		c.Pending = limit.NewPending(limit.PendingConfig{
			Slots: places, Name: limitflag.HTTPConnections, NamePerAddress: limitflag.HTTPConnectionsPerAddress, Refused: c.Refused,
			PerAddress: perAddress,
		})
	}
	return c
}

// headerTimeout is for the TLS handshake, and again for each request's headers.
func (c *Config) headerTimeout() time.Duration { return c.Limits.Timeout / 3 }

// Run serves until ctx ends, and then returns nil. It closes the listener, and every connection not hijacked.
func Run(ctx context.Context, listener net.Listener, handler http.Handler, config Config) error {
	config = config.withDefaults()
	gate := &gate{Listener: listener, config: &config}
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			socketOf(r).noteRequest()
			handler.ServeHTTP(w, r)
		}),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ConnContext:       withSocket,
		ConnState:         gate.track,
		ReadHeaderTimeout: config.headerTimeout(),
		ReadTimeout:       config.Limits.Timeout,
		WriteTimeout:      2 * config.Limits.Timeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    config.Limits.MaxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(config.Logger.Handler(), slog.LevelDebug),
	}
	served := make(chan error, 1)
	go func() { served <- server.Serve(gate) }()
	defer gate.open.Wait() // closing the server does not wait for its goroutines
	defer func() { _ = server.Close() }()
	select {
	case err := <-served:
		return err
	case <-ctx.Done():
	}
	if config.Abrupt {
		_ = server.Close()
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	_ = server.Shutdown(grace) // Close ends whatever outlasts it
	<-served
	return nil
}
