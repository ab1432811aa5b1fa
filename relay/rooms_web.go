package relay

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"

	"github.com/culvert/culvert/internal/net/netaddr"
	"github.com/culvert/culvert/internal/web/httpserve"
	"github.com/culvert/culvert/relay/internal/roomsocket"
)

const webRoomsPath = "/v1/rooms"

// webRooms is the port on which browsers reach rooms.
type webRooms struct {
	sockets  *roomsocket.Server
	routes   *http.ServeMux
	listener net.Listener
	server   httpserve.Config
	url      string
}

// listenForWeb serves hostAPI too, unless it is nil: a page loaded over https cannot call the room API's own port.
func (s *roomServer) listenForWeb(config Config, bind string, hostAPI http.Handler) (*webRooms, error) {
	host, err := netaddr.ParseHost(config.PublicHost)
	if err != nil {
		return nil, err
	}
	if s.pipes != nil {
		host = s.pipes.publicHost
	}
	if config.domain != nil {
		host = config.domain.Name()
	}
	secure := webTLS(config)
	listener, err := config.network().Listen(net.JoinHostPort(bind, strconv.Itoa(config.Rooms.WebPort)))
	if err != nil {
		return nil, fmt.Errorf("bind the rooms' web port (--web-port moves it, or turns it off): %w", err)
	}
	address := url.URL{Scheme: "ws", Host: netaddr.LocalHost(cmp.Or(host, bind), listener.Addr()), Path: webRoomsPath}
	if secure != nil {
		address.Scheme = "wss"
	}
	if config.domain != nil && s.pipes != nil {
		address.Host = net.JoinHostPort(host, strconv.Itoa(s.pipes.publicPort))
	}
	limits := config.Rooms.limits()
	w := &webRooms{listener: listener, url: address.String(), routes: http.NewServeMux(), server: s.limiters.http()}
	w.server.TLS, w.server.HandshakeRate = secure, s.limiters.handshakes().NewRate()
	if config.Rooms.PublicWebURL != "" {
		w.url = behindProxy(config.Rooms.PublicWebURL, webRoomsPath)
	}
	w.sockets = roomsocket.New(roomsocket.Config{
		Rooms: s.registry, Connections: s.connections, Memory: s.memory, Key: config.Rooms.ConnectionKey,
		MaxMessageSize: limits.MaxMessageSize, MaxUnadmittedSize: maxRequestSize, Timeout: limits.Timeout,
		Handshakes: s.limiters.handshakes(), Turnstile: s.limiters.turns,
	})
	w.routes.Handle("GET "+webRoomsPath, w.sockets)
	if hostAPI != nil {
		w.routes.Handle("/rooms/{code}", hostAPI)
		w.routes.Handle("/rooms/{code}/", hostAPI)
	}
	return w, nil
}

// webTLS is nil without the operator's certificate, as a browser would refuse one that the relay made.
func webTLS(config Config) *tls.Config {
	if config.domain != nil {
		secure := config.domain.TLS(func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			return nil, errors.New("the domain has no certificate yet")
		})
		secure.NextProtos = []string{"http/1.1"}
		return secure
	}
	if config.certificate == nil || config.Plaintext {
		return nil
	}
	return &tls.Config{GetCertificate: config.certificate.GetCertificate, NextProtos: []string{"http/1.1"}}
}

func (w *webRooms) run(ctx context.Context) error {
	defer w.sockets.Shutdown()
	return httpserve.Run(ctx, w.listener, w.routes, w.server)
}

func (s *roomServer) webURL() string {
	if s.web == nil {
		return ""
	}
	return s.web.url
}
