package relay

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/gorilla/websocket"

	"github.com/culvert/culvert/internal/control/domain"
	"github.com/culvert/culvert/pipe/transport"
)

// certifiedBroker is a broker in this process that has a domain, and so shares the pipe port.
type certifiedBroker interface {
	Certificates() (_ *domain.Manager, own tls.Certificate)
}

// useDomain takes the local broker's certificates, or else sets up the relay's own. It returns a manager for the relay to run.
func (c *Config) useDomain() (*domain.Manager, error) {
	if broker, ok := c.LocalBroker.(certifiedBroker); ok {
		if manager, own := broker.Certificates(); manager != nil {
			c.domain, c.brokersOwn = manager, &own
			return nil, nil
		}
	}
	if c.Domain.Name == "" {
		return nil, nil
	}
	folder, err := domain.InDataDir(c.Domain.DataDir)
	if err != nil {
		return nil, err
	}
	seed, err := folder.Seed(context.Background())
	if err == nil {
		c.domain, err = domain.New(c.Domain, seed, folder, c.Logger)
	}
	if err != nil {
		return nil, err
	}
	return c.domain, c.domain.Load(context.Background())
}

// withAddress returns copies of the endpoints for another host or port. An empty host or a port of 0 is left as it is.
func withAddress(endpoints []transport.Endpoint, host string, port int) []transport.Endpoint {
	moved := make([]transport.Endpoint, len(endpoints))
	for i, endpoint := range endpoints {
		if u, err := url.Parse(endpoint.URL); err == nil && !endpoint.Proxied && u.Port() != "" {
			newHost, newPort := u.Hostname(), u.Port()
			if host != "" {
				newHost = host
			}
			if port != 0 {
				newPort = strconv.Itoa(port)
			}
			u.Host = net.JoinHostPort(newHost, newPort)
			endpoint.URL = u.String()
		}
		moved[i] = endpoint
	}
	return moved
}

// onceCertified repeats the endpoints, to be checked against authorities, if pinned tickets name the domain. A handshake for that
// name gets the authority's certificate as soon as there is one, and the pins of a ticket from before then would refuse it.
func (s *pipeServer) onceCertified() (repeated []transport.Endpoint) {
	if s.domain == nil || !strings.EqualFold(s.publicHost, s.domain.Name()) {
		return nil
	}
	for _, endpoint := range s.identity.Endpoints {
		repeated = append(repeated, transport.Endpoint{Transport: endpoint.Transport, URL: endpoint.URL, Proxied: true})
	}
	return repeated
}

// sharedRoutes are what the pipe port of a relay with a domain serves beside pipes, so that one port is enough.
func sharedRoutes(config Config, rooms *roomServer) http.Handler {
	others := http.NotFoundHandler()
	if config.brokersOwn != nil {
		others = config.LocalBroker
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The broker's list of rooms has the same path as their WebSocket.
		forRooms := r.URL.Path == webRoomsPath && websocket.IsWebSocketUpgrade(r) || strings.HasPrefix(r.URL.Path, "/rooms/")
		if forRooms && rooms != nil && rooms.web != nil {
			rooms.web.routes.ServeHTTP(w, r)
		} else {
			others.ServeHTTP(w, r)
		}
	})
}

// sharing gives the requests that a transport has no route for to the shared routes, once there are any.
func (s *pipeServer) sharing(own http.Handler) http.Handler {
	routes, isMux := own.(*http.ServeMux)
	if !isMux {
		return own
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, pattern := routes.Handler(r); pattern != "" {
			routes.ServeHTTP(w, r)
			return
		}
		select {
		case <-s.sharedSet:
			s.shared.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	})
}
