package systemtest

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/culvert/culvert/broker"
	"github.com/culvert/culvert/broker/api"
	"github.com/culvert/culvert/internal/control/brokerclient"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/control/token"
	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/internal/test/simnet"
	"github.com/culvert/culvert/internal/util/backoff"
	"github.com/culvert/culvert/relay"
	"github.com/culvert/culvert/sdk/gameserver"
)

// claimant is a member of a match as the broker sees one: a renewal secret, and the relay of its last ticket.
type claimant struct {
	w      *world
	broker *brokerclient.Client
	secret string
	relay  api.Relay
}

func (w *world) claimant(ticket api.Ticket) *claimant {
	verifier := token.NewVerifier(ticket.Relay.Run, relaySecret)
	verifier.Update(token.NewSigner([]ed25519.PrivateKey{w.signingKey}).Keys(), 0)
	pass, err := verifier.Verify(time.Now(), ticket.Token)
	w.must(err)
	return &claimant{w, w.caller(brokerURL(brokerIP), w.brokerPin), pass.Renewal, ticket.Relay}
}

// reportLoss does what a client does from the moment that its relay goes silent, until it is given another.
func (c *claimant) reportLoss() time.Duration {
	c.w.Helper()
	began, retry := time.Now(), backoff.Exponential{First: 100 * time.Millisecond, Max: time.Second}
	time.Sleep(350 * time.Millisecond)
	for n := 0; time.Since(began) < 10*time.Second; n++ {
		ticket, err := c.broker.Renew(c.w.Context(), c.secret, c.relay.Run)
		if c.w.must(err); ticket.Relay.Run != c.relay.Run {
			c.relay = ticket.Relay
			break
		}
		time.Sleep(retry.Step(n))
	}
	return time.Since(began)
}

// lie reports a healthy relay lost, ten times a second. The function returned ends that, and counts the tickets given.
func (c *claimant) lie() (stop func() int) {
	tickets := 0
	stopLying := c.w.every(100*time.Millisecond, func(int) {
		ticket, err := c.broker.Renew(context.Background(), c.secret, c.relay.Run)
		if err != nil {
			return
		}
		if tickets++; ticket.Relay.Run != c.relay.Run {
			c.w.Errorf("a false report moved the match to %s", ticket.Relay.ID)
		}
	})
	return func() int {
		stopLying()
		return tickets
	}
}

const proxyIP = "192.0.2.20"

// brokerProxy ends TLS in front of the broker, for relays.
type brokerProxy struct {
	pin        string
	kill       func()
	heartbeats atomic.Int64
	// noWatch makes the broker look like one of a release that has no such route.
	noWatch atomic.Bool
}

func (w *world) startBrokerProxy() *brokerProxy {
	host := w.net.Host(proxyIP)
	certificate, pin, err := trust.BrokerIdentity(make([]byte, 32))
	w.must(err)
	toBroker, err := trust.BrokerClient(w.brokerPin, nil)
	w.must(err)
	target, err := url.Parse(brokerURL(brokerIP))
	w.must(err)
	listener, err := host.Listen(fmt.Sprintf("%s:%d", proxyIP, broker.DefaultPort))
	w.must(err)

	p, forward := &brokerProxy{pin: pin}, httputil.NewSingleHostReverseProxy(target)
	upstream := &http.Transport{
		TLSClientConfig: toBroker,
		DialContext:     func(ctx context.Context, _, address string) (net.Conn, error) { return host.Dial(ctx, address) },
	}
	forward.Transport, forward.ErrorLog = upstream, log.New(io.Discard, "", 0)
	server := &http.Server{ErrorLog: forward.ErrorLog, Handler: http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if r.URL.Path == heartbeat.Path {
			p.heartbeats.Add(1)
		} else if p.noWatch.Load() {
			r.URL.Path += "-unknown"
		}
		forward.ServeHTTP(rw, r)
	})}
	p.kill = w.startProcess(proxyIP, func(ctx context.Context) error {
		defer upstream.CloseIdleConnections()
		context.AfterFunc(ctx, func() { _ = server.Close() })
		return server.Serve(tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}}))
	})
	return p
}

func (p *brokerProxy) serve(config relay.Config) relay.Config {
	config.BrokerURL, config.BrokerPin = brokerURL(proxyIP), p.pin
	return config
}

// directAndProxied runs a test with a relay that is 20 ms from its broker, there and back.
func directAndProxied(t *testing.T, test func(w *world)) {
	for _, how := range []string{"direct", "proxied"} {
		t.Run(how, func(t *testing.T) {
			emptyWorld(t, func(w *world) {
				w.startBroker()
				config := w.relayConfig()
				if how == "proxied" {
					config = w.startBrokerProxy().serve(config)
				}
				w.net.Host(relayIP).SetLink(nearby, nearby)
				w.startRelay(config)
				test(w)
			})
		})
	}
}

func TestOrdersAreObeyedInOneRoundTrip(t *testing.T) {
	t.Parallel()
	directAndProxied(t, func(w *world) {
		w.ticket("alice", "voice")
		for _, order := range []func() error{
			func() error { return w.game.Mute(w.Context(), "match", "alice", "voice") },
			func() error { _, err := w.game.Match(w.Context(), "match"); return err },
			func() error { return w.game.Kick(w.Context(), "match", "alice", "") },
			func() error { return w.game.EndMatch(w.Context(), "match") },
		} {
			time.Sleep(heartbeat.WatchTime + 1300*time.Millisecond)
			began := time.Now()
			if w.must(order()); time.Since(began) > 2*nearby.Delay+time.Millisecond {
				w.Fatalf("an order took %v", time.Since(began))
			}
		}
	})
}

func TestOrdersComeWithHeartbeatsWhereNoRequestIsHeld(t *testing.T) {
	t.Parallel()
	emptyWorld(t, func(w *world) {
		w.startBroker()
		proxy := w.startBrokerProxy()
		proxy.noWatch.Store(true)
		w.startRelay(proxy.serve(w.relayConfig()))
		w.ticket("alice", "voice")
		time.Sleep(10300 * time.Millisecond)
		for _, most := range []time.Duration{heartbeat.Interval, 60 * time.Millisecond} {
			began := time.Now()
			if w.must(w.game.Mute(w.Context(), "match", "alice", "voice")); time.Since(began) > most {
				w.Fatalf("an order took %v, want at most %v", time.Since(began), most)
			}
		}
	})
}

func TestLostRelayIsReplacedQuickly(t *testing.T) {
	t.Parallel()
	for name, most := range map[string]time.Duration{"killed": 450 * time.Millisecond, "vanished": 1550 * time.Millisecond} {
		// The fault comes at different times after a heartbeat.
		for _, phase := range []time.Duration{50 * time.Millisecond, 500 * time.Millisecond, 900 * time.Millisecond} {
			t.Run(fmt.Sprint(name, " at ", phase), func(t *testing.T) {
				directAndProxied(t, func(w *world) {
					registered := time.Now()
					alice := w.claimant(w.ticket("alice", "voice"))
					w.startRelay(w.relayAt(spareIP, "eu"))
					time.Sleep(time.Until(registered.Add(7*time.Second + phase)))
					if name == "killed" {
						w.net.Host(relayIP).Crash()
					}
					w.net.Host(relayIP).SetLink(simnet.Link{Down: true}, simnet.Link{Down: true})
					if took := alice.reportLoss(); took > most {
						w.Fatalf("another relay was named after %v", took)
					}
					w.wantRelay("match", spareIP)
					for n := range 10 {
						w.wantRelay(fmt.Sprint("new ", n), spareIP)
					}
				})
			})
		}
	}
}

func TestMatchStaysUntilItsOwnMemberReportsItsRelay(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		alice, kill := w.claimant(w.ticket("alice", "voice")), w.killRelay
		w.wantRelay("other", relayIP)
		w.startRelay(w.relayAt(spareIP, "eu"))
		time.Sleep(time.Second)
		kill()
		time.Sleep(time.Second)
		for _, lost := range []string{"", "another run", w.relay.Info().Run} {
			ticket, err := alice.broker.Renew(w.Context(), alice.secret, lost)
			if w.must(err); ticket.Relay.Run != alice.relay.Run {
				w.Fatalf("a report of %q moved the match", lost)
			}
		}
		alice.reportLoss()
		w.wantRelay("match", spareIP)
		w.wantRelay("other", relayIP)
	})
}

func TestFalseReportsMoveNothing(t *testing.T) {
	t.Parallel()
	// Each event takes away one of the two ways in which the broker checks.
	for name, event := range map[string]func(*world, *brokerProxy){
		"a firewall stops probes": func(w *world, _ *brokerProxy) {
			w.net.Detour(w.net.Host(brokerIP), w.net.Host(relayIP), time.Minute)
			time.Sleep(time.Second)
			w.net.Host(proxyIP).CutTCP()
		},
		"the proxy restarts": func(w *world, proxy *brokerProxy) {
			proxy.kill()
			time.Sleep(1500 * time.Millisecond)
			w.startBrokerProxy()
		},
		"the broker restarts": func(w *world, _ *brokerProxy) {
			w.killBroker()
			time.Sleep(time.Second)
			w.startBroker()
		},
	} {
		t.Run(name, func(t *testing.T) {
			emptyWorld(t, func(w *world) {
				w.startBroker()
				proxy := w.startBrokerProxy()
				w.startRelay(proxy.serve(w.relayConfig()))
				w.player("bob", "quic").join("voice")
				stop := w.claimant(w.ticket("alice", "voice")).lie()
				w.startRelay(w.relayAt(spareIP, "eu"))
				time.Sleep(2 * time.Second)
				event(w, proxy)
				time.Sleep(6 * time.Second)
				if tickets := stop(); tickets < 40 {
					w.Fatalf("only %d renewals were answered", tickets)
				}
				w.wantRelay("match", relayIP)
			})
		})
	}
}

func TestManyFalseReportsCostARelayLittle(t *testing.T) {
	t.Parallel()
	emptyWorld(t, func(w *world) {
		w.startBroker()
		proxy := w.startBrokerProxy()
		w.startRelay(proxy.serve(w.relayConfig()))
		var liars []func() int
		for n := range 20 {
			liars = append(liars, w.claimant(w.ticket(fmt.Sprint(n), "voice")).lie())
			time.Sleep(5 * time.Millisecond)
		}
		var probes atomic.Int64
		w.net.Filter(func(from, _ netip.AddrPort, _ []byte) bool {
			if from.Addr().String() == brokerIP {
				probes.Add(1)
			}
			return true
		})
		before := proxy.heartbeats.Load()
		time.Sleep(2 * time.Second)
		if beats := proxy.heartbeats.Load() - before; beats > 11 || probes.Load() > 110 {
			w.Fatalf("400 reports cost %d heartbeats and %d probes", beats, probes.Load())
		}
		for _, stop := range liars {
			if tickets := stop(); tickets < 19 {
				w.Fatalf("only %d renewals were answered", tickets)
			}
		}
	})
}

func TestReportsThatWaitDoNotUseUpTheAppsRenewals(t *testing.T) {
	t.Parallel()
	emptyWorld(t, func(w *world) {
		config := w.brokerConfig(brokerIP)
		config.Limits.MaxAppRequestsInProgress = 2
		b, err := broker.New(config)
		w.must(err)
		w.startProcess(brokerIP, b.Run)
		w.brokerPin = b.Pin()
		w.game = w.gameServer(brokerIP, apiKey)
		w.startRelay(w.relayConfig())
		var members []*claimant
		for n := range 10 {
			members = append(members, w.claimant(w.ticket(fmt.Sprint(n), "voice")))
		}
		w.startRelay(w.relayAt(spareIP, "eu"))
		w.net.Host(relayIP).SetLink(simnet.Link{Down: true}, simnet.Link{Down: true})
		var reporting sync.WaitGroup
		for _, member := range members {
			time.Sleep(time.Millisecond)
			reporting.Go(func() {
				if took := member.reportLoss(); took > 2*time.Second {
					w.Errorf("another relay was named after %v", took)
				}
			})
		}
		reporting.Wait()
	})
}

func TestMatchMovesToTheNextBestRegionForItsParty(t *testing.T) {
	t.Parallel()
	emptyWorld(t, func(w *world) {
		w.startBroker()
		var party api.Measurements
		regions, kill := []string{"eu", "us", "sa", "af", "au"}, map[string]func(){}
		for n, region := range regions {
			w.startRelay(w.relayAt(fmt.Sprint("192.0.2.", 30+n), region))
			kill[region] = w.killRelay
			party.Regions = append(party.Regions, api.Measurement{ID: region, RTTMs: float64(20 + 50*n)})
		}
		party.Regions = party.Regions[:4] // the last is reached only as any region
		tickets, err := w.game.Tickets(w.Context(), gameserver.Request{
			Match: "match", Players: []api.Measurements{party}, Members: []gameserver.Member{{Player: "alice", Pipe: "voice"}},
		})
		w.must(err)
		alice := w.claimant(tickets[0])
		for _, next := range regions[1:] {
			time.Sleep(time.Second)
			kill[alice.relay.Region]()
			if alice.reportLoss(); alice.relay.Region != next {
				w.Fatalf("the match went to %s, want %s", alice.relay.Region, next)
			}
		}
	})
}
