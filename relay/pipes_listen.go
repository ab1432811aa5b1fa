package relay

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/culvert/culvert/internal/control/token"
	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/internal/net/netaddr"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/pipe/transport"
	"github.com/culvert/culvert/relay/internal/sealedport"
)

// freePortAttempts allows for a port that is free on UDP being taken on TCP.
const freePortAttempts = 16

// listen binds every transport, which settles the relay's endpoints and default id.
func (s *pipeServer) listen(config Config) error {
	config.Bind = netaddr.BareHost(config.Bind)
	var err error
	if config.PublicHost, err = netaddr.PublicHost(config.PublicHost, config.Bind, s.log); err != nil {
		return err
	}
	s.publicHost = config.PublicHost
	tlsConfig, err := s.chooseCertificate(config)
	if err != nil {
		return err
	}
	if config.PipePort != 0 {
		return s.listenOnPort(config, tlsConfig)
	}
	for range freePortAttempts {
		if config.PipePort, err = freePort(config); err != nil {
			return fmt.Errorf("find a free pipe port: %w", err)
		}
		if err = s.listenOnPort(config, tlsConfig); err == nil {
			break
		}
	}
	return err
}

func (s *pipeServer) chooseCertificate(config Config) (*tls.Config, error) {
	if config.certificate != nil {
		s.hashes = func() []string { return nil }
		return config.certificate, nil
	}
	own, err := trust.NewRotating(time.Now)
	if err != nil {
		return nil, err
	}
	s.hashes = own.Hashes
	if config.brokersOwn == nil {
		return s.domain.TLS(own.GetCertificate), nil
	}
	// On TCP one certificate must suit the broker's pin too. WebTransport takes only a short-lived one.
	s.hashes = func() []string { return append(own.Hashes(), trust.Hash(*config.brokersOwn)) }
	return s.domain.TLS(func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if hello.Conn.LocalAddr().Network() == "tcp" {
			return config.brokersOwn, nil
		}
		return own.GetCertificate(hello)
	}), nil
}

func (s *pipeServer) listenOnPort(config Config, tlsConfig *tls.Config) error {
	port := strconv.Itoa(config.PipePort)
	id := cmp.Or(config.ID, net.JoinHostPort(config.PublicHost, strconv.Itoa(cmp.Or(config.PublicPort, config.PipePort))))
	if err := pipe.CheckName(id); err != nil {
		return fmt.Errorf("the public host and port cannot be the relay's id, which %w", err)
	}
	transports := config.Transports
	if len(transports) == 0 {
		transports = defaultTransports(config, id)
	}
	var listeners []transport.Listener
	var endpoints []transport.Endpoint
	for _, t := range transports {
		listener, err := s.listenWith(t, net.JoinHostPort(config.Bind, port), tlsConfig.Clone())
		if err != nil {
			return errors.Join(fmt.Errorf("bind the pipe port for %s: %w", t.Name(), err), s.closePorts(listeners))
		}
		listeners = append(listeners, listener)
		endpoints = append(endpoints, listener.Endpoints(config.PublicHost)...)
	}
	if endpoints = withAddress(endpoints, "", config.PublicPort); config.PublicPipeURL != "" {
		proxyWebSockets(endpoints, config.PublicPipeURL)
	}
	// Once voice has its sealed path, a stream over TCP takes half the memory of one over QUIC.
	for i, e := range endpoints {
		endpoints[i].Preferred = s.sealed != nil && !e.Proxied && strings.HasPrefix(e.URL, "wss:")
	}
	// Few clients but browsers use WebTransport, so it comes last though it shares the first listener.
	web := transport.WebTransport{}.Name()
	if i := slices.IndexFunc(endpoints, func(e transport.Endpoint) bool { return e.Transport == web }); i >= 0 {
		endpoints = slices.Concat(endpoints[:i], endpoints[i+1:], endpoints[i:i+1])
	}
	s.publicPort = cmp.Or(config.PublicPort, config.PipePort)
	s.listeners, s.identity.ID, s.identity.Endpoints = listeners, id, endpoints
	return nil
}

func defaultTransports(config Config, id string) []transport.Transport {
	// The same key after a restart lets the relay tell old connections at once that they are dead.
	resetKey := token.Derive([]byte(config.RelaySecret), "stateless reset "+id)
	plaintext := config.Plaintext || config.TLSCert == "" && config.domain == nil && (trust.IsLoopback(config.Bind) || config.PublicPipeURL != "")
	return []transport.Transport{
		transport.QUIC{Network: config.Network, ResetKey: &resetKey, WebTransport: true},
		transport.WebSocket{Network: config.Network, Plaintext: plaintext},
	}
}

// listenWith gives a transport that can use them the relay's limits and its answers to probes, so that players measure
// the very path they would use.
func (s *pipeServer) listenWith(t transport.Transport, address string, config *tls.Config) (transport.Listener, error) {
	if configurable, ok := t.(transport.Configurable); ok {
		options := s.limiters.listenOptions()
		options.SharePort = func(socket net.PacketConn) (divert func([]byte, netip.AddrPort) bool) {
			s.sealed, divert = sealedport.Share(socket)
			return divert
		}
		if serve := options.ServeHTTP; s.domain != nil {
			options.ServeHTTP = func(ctx context.Context, listener net.Listener, handler http.Handler, config *tls.Config) error {
				return serve(ctx, listener, s.sharing(handler), config)
			}
		}
		return configurable.ListenWith(address, config, options)
	}
	return t.Listen(address, config)
}

func freePort(config Config) (int, error) {
	socket, err := config.network().ListenPacket(net.JoinHostPort(config.Bind, "0"))
	if err != nil {
		return 0, err
	}
	address, err := netip.ParseAddrPort(socket.LocalAddr().String())
	return int(address.Port()), errors.Join(err, socket.Close())
}

func (s *pipeServer) closePorts(listeners []transport.Listener) (err error) {
	if s.sealed != nil {
		err, s.sealed = s.sealed.Close(), nil
	}
	for _, listener := range listeners {
		err = errors.Join(err, listener.Close())
	}
	return err
}

// keysMayCross reports whether a connection's stream is private all the way to its player. One that reaches the relay
// in the clear is, if tickets send players to a TLS proxy or to this machine alone.
func (s *pipeServer) keysMayCross(info transport.Info) bool {
	proxied := func(e transport.Endpoint) bool { return e.Transport == info.Transport && e.Proxied }
	return info.Encrypted || slices.ContainsFunc(s.identity.Endpoints, proxied) ||
		trust.IsLoopback(s.publicHost) && netaddr.Of(info.RemoteAddr).IsLoopback()
}
