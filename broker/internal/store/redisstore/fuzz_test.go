package redisstore

import (
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/culvert/culvert/broker/internal/store"
)

// FuzzURLsAndRecords reads one text as a URL, as a password and as each kind of record.
func FuzzURLsAndRecords(f *testing.F) {
	for _, seed := range []string{
		"redis://ann:p%3F@/s@[::1]/2?prefix=eu", "rediss+cluster://a:1,b",
		"redis+sentinel://:p@a,b:1/m/3?sentinel_user=u&sentinel_password=s",
		`{"version":1,"record":{"app":"a","name":"m","generation":2,"ended":["i"],"expires":"2030-01-02T03:04:05Z"}}`,
		`{"version":1,"record":{"relay":{"id":"a","endpoints":[{}]},"orders":[{"serial":1}],"usage":{"drops":{"a":1}}}}`,
		`{"version":1,"record":{"code":"ABCD","listing":{"metadata":{"a":"b"}}}}`, `{"version":2,"record":[]}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		checkURL(t, text)
		checkPassword(t, text)
		checkRecord[store.Match](t, text)
		checkRecord[store.Relay](t, text)
		checkRecord[store.Room](t, text)
	})
}

func checkURL(t *testing.T, text string) {
	if strings.HasPrefix(text, "rediss") && strings.Contains(text, "?") {
		return // its options could name any file on this machine
	}
	const secret = "hunter2"
	if _, err := (Config{URL: strings.Replace(text, "://", "://:"+secret, 1)}).parse(); err != nil &&
		strings.Contains(err.Error(), secret) {
		t.Errorf("%q shows the password", err)
	}
	parsed, err := Config{URL: text}.parse()
	if err != nil {
		return
	}
	if strings.ContainsAny(parsed.prefix, "{}:") {
		t.Errorf("the prefix %q could move keys, or pass for another's", parsed.prefix)
	}
	scheme, _, _ := strings.Cut(text, "://")
	written := writeURL(strings.Replace(scheme, "rediss", "redis", 1), parsed)
	parsed.tls = nil
	if again, err := (Config{URL: written}).parse(); err != nil || !reflect.DeepEqual(again, parsed) {
		t.Errorf("%q gives %+v, but %q gives %+v, %v", text, parsed, written, again, err)
	}
}

func writeURL(scheme string, t target) string {
	path := strconv.Itoa(t.database)
	if t.topology == sentinel {
		path = t.master + "/" + path
	}
	options := url.Values{"prefix": {t.prefix}, "sentinel_user": {t.sentinelUser}, "sentinel_password": {t.sentinelPassword}}
	return scheme + "://" + url.UserPassword(t.user, t.password).String() + "@" + strings.Join(t.addresses, ",") +
		"/" + path + "?" + options.Encode()
}

func checkPassword(t *testing.T, password string) {
	address := "redis://:" + strings.NewReplacer("%", "%25", "?", "%3F").Replace(password) + "@h"
	if got, err := (Config{URL: address}).parse(); err != nil || got.password != password || got.addresses[0] != "h:6379" {
		t.Errorf("%q is escaped as the errors advise, and gives %+v, %v", address, got, err)
	}
}

func checkRecord[R any](t *testing.T, stored string) {
	record, err := decode[R](stored)
	if err != nil {
		if !reflect.ValueOf(record).IsZero() {
			t.Errorf("%q is refused, and still gives %+v", stored, record)
		}
		return
	}
	// The first rewrite may drop what is empty.
	for range 2 {
		written, err := encode(record)
		if err != nil {
			return // Go reads some time zones that it will not write
		}
		stored = string(written)
		if record, err = decode[R](stored); err != nil {
			t.Fatalf("%s cannot be read back: %v", stored, err)
		}
	}
	if again := string(must(encode(record))); again != stored {
		t.Errorf("%s is rewritten as %s", stored, again)
	}
}
