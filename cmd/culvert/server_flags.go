package main

import (
	"errors"
	"log/slog"
	"net/netip"
	"strings"

	"github.com/spf13/pflag"

	"github.com/culvert/culvert/cmd/culvert/internal/settings"
	"github.com/culvert/culvert/cmd/culvert/internal/standalone"
	"github.com/culvert/culvert/internal/net/netaddr"
	"github.com/culvert/culvert/internal/util/textfile"
	"github.com/culvert/culvert/pipe/transport"
)

// serverFlags are what a broker and a relay have in common. Under serve, one set applies to both.
type serverFlags struct {
	bind, tlsCert, tlsKey string
	metricsAddr           string
	domain                transport.Domain
	plaintext             bool
	trustedProxies        []netip.Prefix
	httpLimits            transport.HTTPLimits
	logLevel              settings.LogLevel
}

func (f *serverFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.bind, "bind", "", "`ADDRESS` to listen on (default all)")
	flags.StringVar(&f.domain.Name, "domain", "", "`NAME` to get a certificate for by ACME, accepting the authority's terms; port 443 becomes the default")
	flags.StringVar(&f.domain.Directory, "acme-directory", "", "`URL` of another ACME authority than Let's Encrypt")
	flags.StringVar(&f.tlsCert, "tls-cert", "", "PEM `FILE` of a certificate chain (default a pinned key, made here)")
	flags.StringVar(&f.tlsKey, "tls-key", "", "PEM `FILE` of the certificate's key")
	flags.BoolVar(&f.plaintext, "plaintext", false,
		"use http:// and ws:// off loopback, behind a TLS proxy or on a private network")
	flags.StringVar(&f.metricsAddr, "metrics-addr", "", "private `HOST:PORT` for /metrics and /health (default off)")
	flags.Func("trusted-proxies", "addresses or CIDR `RANGES`, separated by commas, whose X-Forwarded-For is believed",
		func(list string) error {
			proxies, err := textfile.List(list, textfile.Value)
			if err != nil {
				return err
			}
			f.trustedProxies, err = netaddr.ParseProxies(strings.Join(proxies, ","))
			return err
		})
	registerHTTPLimits(flags, &f.httpLimits)
	f.registerLogLevel(flags)
}

func (f *serverFlags) registerDataDir(flags *pflag.FlagSet) {
	flags.StringVar(&f.domain.DataDir, "data-dir", "", "`DIR` that keeps the certificate of --domain (default the user's state directory)")
}

// useDomain moves a port that was not chosen to the one that authorities and strict firewalls use.
func (f *serverFlags) useDomain(flags *pflag.FlagSet, portFlag string, port *int) {
	if f.domain.Name != "" && !flags.Changed(portFlag) {
		*port = 443
	}
}

// domainWithDataDir is for a server that keeps nothing else.
func (f *serverFlags) domainWithDataDir() (domain transport.Domain, err error) {
	if domain = f.domain; domain.Name != "" {
		domain.DataDir, err = standalone.DataDir(domain.DataDir)
	}
	return domain, err
}

func (f *serverFlags) registerLogLevel(flags *pflag.FlagSet) {
	flags.VarP(&f.logLevel, "log-level", "l", "Trace, Debug, Information, Warning, Error, Critical or None")
}

func (f *serverFlags) logger() *slog.Logger {
	return f.logLevel.Logger(settings.Secrets.Writer(output.stdout))
}

// A need is a setting that a server will not start without.
type need struct {
	met  bool
	cure string
}

const (
	needAPIKeys     = "CULVERT_API_KEYS (app:key,...; make a key with: openssl rand -hex 32)"
	needRelaySecret = "CULVERT_RELAY_SECRET (the same on broker and relays; make it with: openssl rand -hex 32)"
	needSigningKey  = "--signing-key FILE (make it with: culvert keygen > FILE)"
	needBroker      = "--broker URL (culvert broker prints it)"

	needConnectionKey = "BLITZ_RELAY_CONNECTION_KEY (the key that the game connects with)"
	needAdminToken    = "BLITZ_RELAY_HTTP_ADMIN_TOKEN (make it with: openssl rand -hex 32), or --disable-http"
)

// require names every unmet need at once, so that they are not found one start at a time.
func require(needs ...need) error {
	var missing []string
	for _, n := range needs {
		if !n.met {
			missing = append(missing, n.cure)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return errors.New("missing " + strings.Join(missing, ", and "))
}
