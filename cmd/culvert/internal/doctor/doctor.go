// Package doctor finds out why players cannot connect, by doing what they do from the machine that it runs on.
package doctor

import (
	"cmp"
	"context"
	"crypto/x509"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/culvert/culvert/internal/control/brokerclient"
	"github.com/culvert/culvert/internal/control/heartbeat"
	"github.com/culvert/culvert/internal/util/wait"
	"github.com/culvert/culvert/pipe/transport"
)

const (
	// DefaultTimeout outlasts the 3 s for which a broker that has just started holds requests for tickets.
	DefaultTimeout = 5 * time.Second
	// maxAtOnce keeps the checks of a large fleet from filling this machine's link, and so failing each other.
	maxAtOnce = 8
)

// Config says which deployment to examine. Only BrokerURL is required.
type Config struct {
	BrokerURL, BrokerPin string
	AllowPlaintext       bool
	// APIKey buys the tickets that show relays' addresses and carry real messages.
	APIKey string
	// AdminToken opens the full list of relays.
	AdminToken string
	// Timeout bounds each check. Zero means [DefaultTimeout].
	Timeout time.Duration
	// RootCAs and Network are the system's when nil.
	RootCAs *x509.CertPool
	Network transport.Network
}

// examination is one run. Its fields are fixed before the first relay is checked.
type examination struct {
	Config
	broker      *brokerclient.Client
	brokerHost  string
	brokerClock clockReading
}

// Examine runs every check that the config allows. A fault in the deployment is a [Finding], and the error is only
// ever the config's or the context's.
func Examine(ctx context.Context, config Config) (Report, error) {
	config.Timeout = cmp.Or(config.Timeout, DefaultTimeout)
	brokerURL, err := brokerclient.ParseURL(config.BrokerURL)
	if err != nil {
		return nil, err
	}
	e := &examination{Config: config, brokerHost: brokerURL.Hostname()}
	e.broker, err = brokerclient.New(brokerclient.Config{
		URL: config.BrokerURL, Pin: config.BrokerPin, AllowPlaintext: config.AllowPlaintext,
		RootCAs: config.RootCAs, Network: config.Network,
	})
	if err != nil {
		return nil, err
	}
	defer e.broker.Close()

	broker := &chart{subject: "broker"}
	var relays []Finding
	if e.checkBroker(ctx, broker, brokerURL) {
		first := &chart{subject: broker.subject}
		var stalePins bool
		// A relay shows its first certificate at once, but the broker gives out its pins until the next heartbeat.
		if relays, stalePins = e.checkFleet(ctx, first); stalePins && wait.Sleep(ctx, 2*heartbeat.Interval) == nil {
			relays, _ = e.checkFleet(ctx, broker)
		} else {
			broker.findings = append(broker.findings, first.findings...)
		}
	} else {
		broker.skip("relays", "only the broker knows where they are")
	}
	if err := ctx.Err(); err != nil {
		return nil, err // an interrupted check looks like a blocked port
	}
	return slices.Concat(broker.findings, relays), nil
}

// checkFleet adds what it learns of the broker to that chart, and returns the rest, and whether a relay may have
// had its first certificate meanwhile.
func (e *examination) checkFleet(ctx context.Context, broker *chart) (_ []Finding, stalePins bool) {
	fleet := e.discover(ctx, broker)
	defer e.endMatches(ctx, fleet.matches)
	if fleet.sample != nil {
		e.checkRenewalURL(ctx, broker, *fleet.sample)
	}
	findings := mapBounded(fleet.relays, func(r *target) []Finding { return e.checkRelay(ctx, r) })
	for i, r := range fleet.relays {
		stalePins = stalePins || r.pinsName() && slices.ContainsFunc(findings[i], mayBeStalePin)
	}
	return slices.Concat(append(findings, fleet.gaps())...), stalePins
}

func (e *examination) call(ctx context.Context, method, path, bearer string, in, out any) error {
	ctx, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	return e.broker.Do(ctx, method, path, bearer, in, out)
}

// mapBounded keeps the order of items, so that a report reads the same each time.
func mapBounded[Item, Result any](items []Item, do func(Item) Result) []Result {
	results := make([]Result, len(items))
	var group errgroup.Group
	group.SetLimit(maxAtOnce)
	for i, item := range items {
		group.Go(func() error {
			results[i] = do(item)
			return nil
		})
	}
	_ = group.Wait() // no function returns an error
	return results
}
