package systemtest

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/pipe"
	"github.com/culvert/culvert/relay"
	"github.com/culvert/culvert/relay/blitz"
	"github.com/culvert/culvert/sdk/room"
)

var roomDeliveries = []pipe.Delivery{pipe.Reliable, pipe.Unreliable, pipe.Sequenced}

func TestWebClientOfALiteNetLibHost(t *testing.T) {
	t.Parallel()
	withWebRooms(t, relay.RoomLimits{}, func(w *world) {
		host := w.player("host", "").hostRoom(1)
		p := w.pageIn(host.Code())
		host.expect(room.EventConnected, 1)
		for _, delivery := range roomDeliveries {
			data := blitz.ClientData{Channel: blitz.Channel(delivery), Payload: randomBytes(host.MaxPayload(delivery))}
			p.send(data)
			if got := host.expect(room.EventMessage, 1); got.Delivery != delivery || string(got.Data) != string(data.Payload) {
				w.Fatalf("the %v message came damaged, as %v", delivery, got.Delivery)
			}
			host.say(data.Payload, delivery)
			p.expect(data)
		}
		var clients []struct{ IPAddress string }
		w.must(w.roomAPI().Do(w.Context(), http.MethodGet, "/rooms/"+host.Code()+"/clients", adminToken, nil, &clients))
		if len(clients) != 1 || clients[0].IPAddress != p.ip {
			w.Fatalf("the clients are %v, want %s", clients, p.ip)
		}
		w.must(host.Kick(1))
		p.expect(blitz.Disconnected{ClientID: 1})
		p.expectClose("closed")
	})
}

func TestWebHostOfAMixedRoom(t *testing.T) {
	t.Parallel()
	withWebRooms(t, relay.RoomLimits{}, func(w *world) {
		host := w.openPage().hostRoom()
		native, web := w.player("native", "").joinRoom(host.code), w.pageIn(host.code)
		host.expect(blitz.Connected{ClientID: 1})
		host.expect(blitz.Connected{ClientID: 2})
		for _, delivery := range roomDeliveries {
			channel, payload := blitz.Channel(delivery), randomBytes(native.MaxPayload(delivery))
			host.send(blitz.HostData{ClientID: blitz.AllClients, Channel: channel, Payload: payload})
			web.expect(blitz.ClientData{Channel: channel, Payload: payload})
			native.say(native.expect(room.EventMessage, 0).Data, delivery)
			host.expect(blitz.HostData{ClientID: 1, Channel: channel, Payload: payload})
		}
		w.must(host.ws.WriteMessage(websocket.CloseMessage, nil))
		host.expectClose("remote")
		web.expect(blitz.Disconnected{ClientID: 2})
		w.wantErr(native.expect(room.EventClosed, 0).Err, pipe.ErrKicked)
		time.Sleep(3 * time.Second)
		w.wantMetric("room_connections 0")
	})
}

func TestWebPortIsInTheDirectoryAndServesHostsButNotAdmins(t *testing.T) {
	t.Parallel()
	emptyWorld(t, func(w *world) {
		w.startBroker()
		w.startRelay(w.webRelayConfig(relay.RoomLimits{}))
		time.Sleep(5 * time.Second)
		host := w.openPage().hostRoom()
		var found api.RoomLocation
		w.must(w.caller(brokerURL(brokerIP), w.brokerPin).Do(w.Context(), http.MethodGet, "/v1/rooms/"+host.code, "", nil, &found))
		if want := "ws://" + relayIP + ":7770/v1/rooms"; found.Relay.WebURL != want {
			w.Fatalf("the room is at %q, want %q", found.Relay.WebURL, want)
		}
		web, path := w.caller("http://"+relayIP+":7770", ""), "/rooms/"+host.code
		request := api.RoomTokenRequest{Members: []api.RoomMember{roomMember("host", "voice", 0)}}
		w.must(web.Do(w.Context(), http.MethodPost, path+"/tickets", host.hostToken, request, nil))
		for _, call := range [][2]string{{"POST", path + "/tickets"}, {"DELETE", path}, {"GET", path}, {"GET", "/rooms"}} {
			if web.Do(w.Context(), call[0], call[1], adminToken, request, nil) == nil {
				w.Errorf("the admin token opened %v on the web port", call)
			}
		}
	})
}

func TestWebRoomsUseTheOperatorsCertificate(t *testing.T) {
	t.Parallel()
	cert, _, err := trust.BrokerIdentity([]byte(relaySecret))
	emptyWorld(t, func(w *world) {
		w.must(err)
		key, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
		w.must(err)
		file, roots := filepath.Join(w.TempDir(), "relay.pem"), x509.NewCertPool()
		w.must(os.WriteFile(file, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Leaf.Raw}),
			pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))
		roots.AddCert(cert.Leaf)
		config := w.webRelayConfig(relay.RoomLimits{})
		config.BrokerURL, config.TLSCert, config.TLSKey = "", file, file
		w.startRelay(config)
		w.wantText(w.relay.RoomWebURL(), "wss://")
		w.dialPage(&tls.Config{RootCAs: roots, ServerName: cert.Leaf.DNSNames[0]}).giveKey().read(nil).hostRoom()
	})
}

func TestWebRoomsCloseWithAReason(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		reason, metric string
		do             func(p *page)
	}{
		{"no_key", `room_web_drops_total{reason="no_key"}`, func(*page) {}},
		{"wrong_key", `room_web_drops_total{reason="wrong_key"}`, func(p *page) { p.write([]byte(connectionKey + "x")).askToJoin("K7M2QX9P") }},
		{"wrong_key", `room_web_drops_total{reason="wrong_key"}`, func(p *page) { p.write(nil) }},
		{"closed", `room_closes_total{reason="role_timeout"}`, func(p *page) { p.giveKey() }},
		{"too_large", `room_closes_total{reason="too_large"}`, func(p *page) { p.giveKey().write(make([]byte, 4097)) }},
		{"too_large", `room_closes_total{reason="too_large"}`, func(p *page) { p.giveKey().hostRoom().write(make([]byte, 100_001)) }},
		{"protocol_error", `room_closes_total{reason="protocol_error"}`, func(p *page) {
			p.w.must(p.giveKey().ws.WriteMessage(websocket.TextMessage, []byte("hello")))
		}},
		{"stalled", `room_closes_total{reason="stalled"}`, func(p *page) {
			unfinished, err := p.giveKey().hostRoom().ws.NextWriter(websocket.BinaryMessage)
			p.w.must(err)
			_, err = unfinished.Write(make([]byte, 90_000))
			p.w.must(err)
		}},
	} {
		t.Run(c.reason, func(t *testing.T) {
			withWebRooms(t, relay.RoomLimits{MaxMessageSize: 100_000}, func(w *world) {
				p := w.dialPage(nil).read(nil)
				c.do(p)
				p.expectClose(c.reason)
				time.Sleep(3 * time.Second)
				w.wantMetric(c.metric + " 1")
				w.wantMetric("room_connections 0")
			})
		})
	}
}

func TestWebRoomsTellStrangersLittleAndLogNothing(t *testing.T) {
	t.Parallel()
	emptyWorld(t, func(w *world) {
		var lines lineCounter
		config := w.webRelayConfig(relay.RoomLimits{})
		config.BrokerURL, config.Logger = "", slog.New(slog.NewTextHandler(&lines, nil))
		w.startRelay(config)
		time.Sleep(time.Second)
		logged := lines.Load()
		silent, wrong := w.dialPage(nil), w.dialPage(nil).write([]byte("guess")).askToJoin("K7M2QX9P")
		time.Sleep(time.Minute)
		for _, p := range []*page{silent, wrong} {
			if stats := p.host.Stats(); stats.BytesReceived > stats.BytesSent {
				w.Errorf("%d bytes drew %d", stats.BytesSent, stats.BytesReceived)
			}
		}
		if open := w.net.Host(relayIP).Stats().TCPConnections; open != 0 || lines.Load() != logged {
			w.Fatalf("%d sockets are left, and %d lines were logged", open, lines.Load()-logged)
		}
	})
}

type lineCounter struct{ atomic.Int64 }

func (c *lineCounter) Write(line []byte) (int, error) {
	c.Add(1)
	return len(line), nil
}

func TestWebAndLiteNetLibShareOneLimitOnConnections(t *testing.T) {
	t.Parallel()
	withWebRooms(t, relay.RoomLimits{MaxConnections: 2}, func(w *world) {
		host := w.player("host", "").hostRoom(8)
		p := w.pageIn(host.Code())
		if got := w.relay.Connections(); got != 2 {
			w.Fatalf("the relay counts %d connections", got)
		}
		w.openPage().expectClose("server_full")
		late := w.player("late", "")
		_, err := room.Join(w.Context(), late.roomConfig(), host.Code())
		w.wantErr(err, room.ErrRejected)
		w.must(p.ws.Close())
		time.Sleep(time.Second)
		late.joinRoom(host.Code())
	})
}

func TestWebUnreliableSizesAroundTheLimit(t *testing.T) {
	t.Parallel()
	withWebRooms(t, relay.RoomLimits{}, func(w *world) {
		host := w.player("host", "").hostRoom(1)
		p := w.pageIn(host.Code())
		host.expect(room.EventConnected, 1)
		for channel, limit := range map[blitz.Channel]int{blitz.Unreliable: 1347, blitz.UnreliableSequenced: 1344} {
			for size := limit - 16; size <= limit+16; size++ {
				p.send(blitz.ClientData{Channel: channel, Payload: make([]byte, size)})
				if size <= limit && len(host.expect(room.EventMessage, 1).Data) != size {
					w.Fatalf("%d bytes came damaged", size)
				}
			}
		}
		host.hearsNothing()
		w.wantMetric(`room_web_drops_total{reason="oversized"} 32`)
	})
}

func TestBrokenWebMessagesCostOthersNothing(t *testing.T) {
	t.Parallel()
	withWebRooms(t, relay.RoomLimits{MaxFailedJoins: 1000}, func(w *world) {
		host := w.player("host", "").hostRoom(1)
		client := host.admit("client", 1)
		other := w.openPage().hostRoom()
		code := []byte(other.code)
		for _, p := range []*page{w.openPage(), w.pageIn(other.code), other} {
			for _, whole := range [][]byte{
				encoded(blitz.HostRegister{MaximumClients: 1}), encoded(blitz.ClientJoin{RoomCode: code}),
				encoded(blitz.HostClaim{RoomCode: code, ClaimToken: code}), encoded(blitz.Kick{ClientID: 1}),
				encoded(blitz.HostData{ClientID: 1, Channel: 9, Payload: code}), {0xff, 0xff},
			} {
				for size := range whole {
					p.write(whole[:size])
				}
			}
			w.must(p.ws.WriteControl(websocket.PongMessage, randomBytes(16), time.Time{}))
		}
		// A frame that declares 4 EiB, and one with reserved bits.
		for _, frame := range []string{"\x82\xff\x40\x00\x00\x00\x00\x00\x00\x00mask", "\xf2\x80mask"} {
			_, err := w.openPage().ws.NetConn().Write([]byte(frame))
			w.must(err)
		}
		time.Sleep(70 * time.Second) // those in no room are closed by then
		w.wantMetric("room_connections 4")
		client.say([]byte("still here"), pipe.Reliable)
		host.expect(room.EventMessage, 1)
	})
}

func TestDrainAndShutdownReachWebRooms(t *testing.T) {
	t.Parallel()
	emptyWorld(t, func(w *world) {
		w.startBroker()
		var err error
		w.relay, err = relay.New(w.webRelayConfig(relay.RoomLimits{}))
		w.must(err)
		stop := w.spawn(func(ctx context.Context) { w.must(w.relay.Run(ctx)) })
		<-w.relay.Registered()
		host := w.openPage().hostRoom()
		w.relay.Shutdown()
		time.Sleep(10 * time.Second)
		w.openPage().send(blitz.HostRegister{MaximumClients: 1}).expect(blitz.Error{Code: blitz.ErrUnknown})
		client := w.pageIn(host.code)
		host.expect(blitz.Connected{ClientID: 1})
		stop()
		host.expectClose("shutdown")
		client.expectClose("shutdown")
	})
}

func TestHiddenTabKeepsItsPlaceAndAVanishedOneLosesIt(t *testing.T) {
	t.Parallel()
	withWebRooms(t, relay.RoomLimits{}, func(w *world) {
		hidden := w.openPage().hostRoom()
		vanished := w.pageIn(hidden.code)
		hidden.expect(blitz.Connected{ClientID: 1})
		vanished.unplug()
		time.Sleep(2 * time.Minute)
		w.pageIn(hidden.code)
		hidden.expect(blitz.Disconnected{ClientID: 1})
		hidden.expect(blitz.Connected{ClientID: 2})
		w.wantMetric(`room_closes_total{reason="timeout"} 1`)
	})
}
