// Package sdk is the player's side of Culvert. A [Client] turns tickets into pipes, shares one connection
// among the pipes on a relay, and gets them back by itself after a lost connection or a dead relay.
//
// WebSockets, calls to the broker and HTTP probes go through the http, https or socks5 proxy in HTTPS_PROXY (HTTP_PROXY without
// TLS), unless NO_PROXY lists the server or it is on loopback.
//
// Where the system limits UDP buffers, the QUIC library logs one line and carries on. To turn that line off, set
// QUIC_GO_DISABLE_RECEIVE_BUFFER_WARNING=true.
package sdk

import (
	"context"
	"crypto/x509"
	"sync"
	"time"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/brokerclient"
	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
)

// Ticket is what the game server hands a player. It is plain JSON.
type Ticket = api.Ticket

// Config adjusts a [Client]. The zero value works.
type Config struct {
	// NewTicket asks the game for another ticket to the same pipe, when the old one was stale before its first
	// use or the broker can no longer renew it. Without it, such a pipe closes. After a pipe's first join an
	// error means "try again later", unless it matches [pipe.ErrKicked] or [pipe.ErrMatchEnded].
	// It is called on a goroutine of the pipe, and must return when ctx ends.
	NewTicket func(ctx context.Context, old Ticket) (Ticket, error)
	// ReconnectTimeout is how long a lost pipe is tried for before it closes. The default is 5 minutes.
	ReconnectTimeout time.Duration
	// Transports are tried in order, each shortly after the one before. The default is QUIC, then WebSocket, unless
	// the ticket prefers WebSocket beside sealed datagrams.
	Transports []transport.Transport
	// RootCAs check the certificates that a ticket does not pin. The default is the system's.
	RootCAs *x509.CertPool
	// Network carries calls to the broker, direct paths and the default transports. The default is the system's.
	Network transport.Network
	// RelayOnly declines direct paths whatever the tickets allow, so that no member learns this player's address.
	RelayOnly bool
	// NoSealedDatagrams keeps every message on the transport. By default small unreliable ones take UDP beside it,
	// where that gets through, which costs the relay far less.
	NoSealedDatagrams bool
}

// Client holds a player's pipes. It is safe for concurrent use.
type Client struct {
	config Config
	// heedsPreferred says that a ticket may choose the first transport.
	heedsPreferred bool
	workers        sync.WaitGroup // one for each pipe and each connection

	mu          sync.Mutex
	closed      bool
	pipes       map[*Pipe]struct{}
	connections map[poolKey]*connection
	brokers     map[brokerKey]*brokerclient.Client
}

type brokerKey struct{ url, pin string }

// NewClient returns a client. It opens nothing until the first Join.
func NewClient(config Config) *Client {
	if config.Network == nil {
		config.Network = transport.System
	}
	heedsPreferred := len(config.Transports) == 0 && !config.NoSealedDatagrams
	if len(config.Transports) == 0 {
		config.Transports = []transport.Transport{
			transport.QUIC{Network: config.Network}, transport.WebSocket{Network: config.Network},
		}
	}
	if config.ReconnectTimeout <= 0 {
		config.ReconnectTimeout = 5 * time.Minute
	}
	return &Client{
		config:         config,
		heedsPreferred: heedsPreferred,
		pipes:          map[*Pipe]struct{}{},
		connections:    map[poolKey]*connection{},
		brokers:        map[brokerKey]*brokerclient.Client{},
	}
}

// Join spends a ticket and returns its pipe, with the roster known. The context bounds the join alone.
// A refusal is a [*pipe.Error], or an error of [Config.NewTicket].
func (c *Client) Join(ctx context.Context, ticket Ticket) (*Pipe, error) {
	return c.join(ctx, ticket, nil)
}

// join takes the server if this player hosts the pipe, and closes it with the pipe.
func (c *Client) join(ctx context.Context, ticket Ticket, own *hostServer) (*Pipe, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	p, err := c.startPipe(ticket, own)
	if err != nil {
		return nil, err
	}
	select {
	case <-p.established:
	case <-p.done:
	case <-ctx.Done():
		p.stop(ctx.Err())
		<-p.done
		return nil, ctx.Err()
	}
	if !wait.IsClosed(p.established) {
		return nil, p.Err()
	}
	return p, nil
}

func (c *Client) startPipe(ticket Ticket, own *hostServer) (*Pipe, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, pipe.ErrLeft.Errorf("the client is closed: make a new one")
	}
	ctx, stop := context.WithCancelCause(context.Background())
	p := newPipe(ticket, stop)
	c.pipes[p] = struct{}{}
	c.workers.Go(func() {
		r := reconnector{client: c, pipe: p, ticket: ticket, hostServer: own}
		err := r.run(ctx)
		if own != nil {
			own.close()
		}
		p.finish(err)
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.pipes, p)
	})
	return p, nil
}

// Close closes every pipe as [Pipe.Close] does, and returns once all of the client's goroutines have ended.
// The error is that of a pipe whose last messages may not have gone.
func (c *Client) Close() error {
	c.mu.Lock()
	c.closed = true
	results := make(chan error, len(c.pipes))
	for p := range c.pipes {
		c.workers.Go(func() { results <- p.Close() })
	}
	c.mu.Unlock()
	c.workers.Wait()

	c.mu.Lock()
	defer c.mu.Unlock()
	for _, broker := range c.brokers {
		broker.Close()
	}
	clear(c.brokers)
	for len(results) > 0 {
		if err := <-results; err != nil {
			return err
		}
	}
	return nil
}

// broker returns the client of the broker that the ticket names.
func (c *Client) broker(ticket Ticket) (*brokerclient.Client, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := brokerKey{ticket.Broker, ticket.BrokerPin}
	if broker := c.brokers[key]; broker != nil {
		return broker, nil
	}
	broker, err := brokerclient.New(brokerclient.Config{
		URL: ticket.Broker, Pin: ticket.BrokerPin, RootCAs: c.config.RootCAs, Network: c.config.Network,
		AllowPlaintext: true, // a ticket names an http:// broker only by its operator's choice
	})
	if err != nil {
		return nil, pipe.ErrTicketInvalid.Errorf(`the ticket's "broker" cannot be used: %v`, err)
	}
	c.brokers[key] = broker
	return broker, nil
}
