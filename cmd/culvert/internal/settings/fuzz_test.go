package settings

import (
	"crypto/ed25519"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/culvert/culvert/broker"
	"github.com/culvert/culvert/cmd/culvert/internal/terminal"
	"github.com/culvert/culvert/internal/control/brokerclient"
	"github.com/culvert/culvert/internal/control/token"
	"github.com/culvert/culvert/internal/net/netaddr"
	"github.com/culvert/culvert/internal/util/spelling"
)

const plantedSecret = "hunter2"

// FuzzValues reads one text as each kind of value that an operator writes.
func FuzzValues(f *testing.F) {
	key := string(token.EncodeKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))))
	for _, seed := range []string{
		" bare , chess:a:b,\nchess:c,", key, "old:\n" + key + key, "10.0.0.7, ::ffff:10.0.0.0/104,fe80::1%eth0", "[2001:db8::1]",
		"relay-1.example", "https://example.com:7700/broker/", "redis://ann:p@h/0?sentinel_password=s", "ttl\x1b",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, check := range []func(*testing.T, string){
			checkAPIKeys, checkRelaySecrets, checkSigningKeys, checkRedisFlag, checkProxies, checkPublicHost,
			checkBrokerURL, checkSpelling, checkPrintable,
		} {
			check(t, text)
		}
	})
}

func checkAPIKeys(t *testing.T, text string) {
	if _, err := broker.ParseAPIKeys(plantedSecret + text); err != nil && strings.Contains(err.Error(), plantedSecret) {
		t.Errorf("%q shows the key", err)
	}
	keys, err := broker.ParseAPIKeys(text)
	if err != nil {
		return
	}
	var entries []string
	apps := map[string]string{}
	for _, key := range keys {
		if app, seen := apps[key.Key]; key.Key == "" || seen && app != key.App {
			t.Errorf("%q gives a key that is empty, or of two apps", text)
		}
		apps[key.Key], entries = key.App, append(entries, key.App+":"+key.Key)
	}
	if again, err := broker.ParseAPIKeys(strings.Join(entries, ",")); err != nil || !slices.Equal(again, keys) {
		t.Errorf("%q gives %q, which give %q, %v", text, keys, again, err)
	}
}

func checkRelaySecrets(t *testing.T, text string) {
	t.Setenv(RelaySecretVariable, strings.ReplaceAll(text, "\x00", "")) // no variable can hold one
	secrets, err := RelaySecrets()
	if blank := lookup(RelaySecretVariable) == ""; err == nil && blank != (len(secrets) == 0) {
		t.Errorf("%q gives %d secrets", text, len(secrets))
	}
	for _, secret := range secrets {
		if secret == "" || secret != strings.TrimSpace(secret) || strings.ContainsAny(secret, ",\n") {
			t.Errorf("%q gives the secret %q", text, secret)
		}
	}
}

func checkSigningKeys(t *testing.T, text string) {
	keys, err := token.ParseKeys([]byte(text))
	if err != nil {
		return
	}
	var written []byte
	for _, key := range keys {
		written = append(written, token.EncodeKey(key)...)
	}
	again, err := token.ParseKeys(written)
	if err != nil || !slices.EqualFunc(again, keys, func(a, b ed25519.PrivateKey) bool { return a.Equal(b) }) {
		t.Errorf("the keys in %q do not survive being written: %v", text, err)
	}
}

func checkRedisFlag(t *testing.T, text string) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "redis" || u.Host == "" {
		return
	}
	if password, _ := u.User.Password(); password != "" && !hasPassword(text) {
		t.Errorf("the password in %q may go on a command line", text)
	}
}

func checkProxies(t *testing.T, text string) {
	proxies, _ := netaddr.ParseProxies(text)
	for _, proxy := range proxies {
		// Peers are compared unmapped, so a mapped range would match nobody.
		again, err := netaddr.ParseProxies(proxy.String())
		if err != nil || proxy.Addr().Is4In6() || !slices.Equal(again, []netip.Prefix{proxy.Masked()}) {
			t.Errorf("%q gives %v, which gives %v, %v", text, proxy, again, err)
		}
	}
}

func checkPublicHost(t *testing.T, text string) {
	host, err := netaddr.ParseHost(text)
	if err != nil || host == "" || strings.Contains(host, "%") { // a zone may be any text
		return
	}
	inURL := host
	if strings.Contains(host, ":") {
		inURL = "[" + host + "]"
	}
	if u, err := url.Parse("quic://" + inURL + ":7772"); err != nil || u.Hostname() != host || netaddr.IsWildcard(host) {
		t.Errorf("a ticket cannot name the host %q: %v", host, err)
	}
}

func checkBrokerURL(t *testing.T, text string) {
	base, err := brokerclient.ParseURL(text)
	if err != nil {
		return
	}
	route, err := url.Parse(base.String() + "/v1/tokens")
	if err != nil || route.Host != base.Host || route.Path != base.Path+"/v1/tokens" {
		t.Errorf("under %q a route is %v, %v", text, route, err)
	}
}

func checkSpelling(t *testing.T, text string) {
	if len(text) > 64 {
		return // the time is quadratic
	}
	if meant := spelling.Nearest(text, []string{text, "ttlSeconds"}); meant != text {
		t.Errorf("%q is taken for %q", text, meant)
	}
}

func checkPrintable(t *testing.T, text string) {
	line := terminal.Printable(text)
	if !utf8.ValidString(line) || terminal.Printable(line) != line ||
		strings.ContainsFunc(line, func(r rune) bool { return unicode.IsControl(r) && r != '\t' }) {
		t.Errorf("%q is printed as %q", text, line)
	}
}
