package redisstore

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/culvert/culvert/internal/control/trust"
	"github.com/culvert/culvert/internal/util/textfile"
)

// Config says how to reach Redis.
type Config struct {
	// URL has one of these forms, with rediss in place of redis for TLS:
	//
	//	redis://[user:password@]host[:6379][/database]
	//	redis+sentinel://[user:password@]host[:26379],host.../master[/database]
	//	redis+cluster://[user:password@]host[:6379],host...
	//
	// Its query may hold prefix (of every key, "culvert" by default), ca (a PEM file of authorities to trust in
	// place of the system's), cert and key (PEM files of a client certificate), sentinel_user and sentinel_password.
	URL string
	// Password and SentinelPassword, if set, replace those in the URL.
	Password, SentinelPassword string
	// Logger hears when Redis is lost and when it is back. Nil discards that.
	Logger *slog.Logger
}

type topology int

const (
	single topology = iota
	sentinel
	cluster
)

var (
	schemes = map[string]topology{
		"redis": single, "redis+sentinel": sentinel, "redis+cluster": cluster,
		"rediss": single, "rediss+sentinel": sentinel, "rediss+cluster": cluster,
	}
	plainName = regexp.MustCompile(`^[\w.-]{1,255}$`)
)

// target is a parsed [Config].
type target struct {
	topology                       topology
	addresses                      []string
	master                         string
	database                       int
	user, password                 string
	sentinelUser, sentinelPassword string
	prefix                         string
	tls                            *tls.Config
}

// parse quotes no part of the URL in an error, since any part of a malformed one may be a password. It does not
// use [url.Parse], which quotes it all and cannot read a list of hosts.
func (c Config) parse() (target, error) {
	scheme, rest, _ := strings.Cut(c.URL, "://")
	topology, known := schemes[scheme]
	if !known {
		return target{}, errors.New("start it with redis://, redis+sentinel:// or redis+cluster://, or rediss for TLS")
	}
	t := target{topology: topology}
	if at := strings.LastIndexByte(rest, '@'); at >= 0 {
		if err := t.readCredentials(rest[:at]); err != nil {
			return target{}, err
		}
		rest = rest[at+1:]
	}
	rest, query, _ := strings.Cut(rest, "?")
	hosts, path, _ := strings.Cut(rest, "/")
	secure := strings.HasPrefix(scheme, "rediss")
	if err := cmp.Or(t.readHosts(hosts), t.readPath(path), t.readOptions(query, secure)); err != nil {
		return target{}, err
	}
	t.password, t.sentinelPassword = cmp.Or(c.Password, t.password), cmp.Or(c.SentinelPassword, t.sentinelPassword)
	return t, nil
}

func (t *target) readCredentials(credentials string) error {
	user, password, _ := strings.Cut(credentials, ":")
	var userErr, passwordErr error
	t.user, userErr = url.PathUnescape(user)
	t.password, passwordErr = url.PathUnescape(password)
	switch {
	case strings.Contains(credentials, "?"):
		return errors.New("write ? in a password as %3F, and @ in an option as %40")
	case userErr != nil || passwordErr != nil:
		return errors.New("write % in a user or password as %25")
	}
	return nil
}

func (t *target) readHosts(hosts string) error {
	defaultPort := "6379"
	if t.topology == sentinel {
		defaultPort = "26379"
	}
	for address := range strings.SplitSeq(hosts, ",") {
		host, port, err := net.SplitHostPort(address)
		if err != nil {
			host, port, err = net.SplitHostPort(address + ":" + defaultPort)
		}
		number, portErr := strconv.ParseUint(port, 10, 16)
		if err != nil || portErr != nil || number == 0 || !plainName.MatchString(host) && net.ParseIP(host) == nil {
			return errors.New("give each server as host or host:port, with an IPv6 address in brackets")
		}
		t.addresses = append(t.addresses, net.JoinHostPort(host, port))
	}
	if t.topology == single && len(t.addresses) > 1 {
		return errors.New("several hosts need redis+sentinel:// or redis+cluster://")
	}
	return nil
}

func (t *target) readPath(path string) error {
	if t.topology == sentinel {
		if t.master, path, _ = strings.Cut(path, "/"); t.master == "" {
			return errors.New("name the master, as in redis+sentinel://host1,host2/mymaster")
		}
	}
	database, err := strconv.ParseUint(cmp.Or(path, "0"), 10, 31)
	switch {
	case err != nil:
		return errors.New("the database must be a number")
	case t.topology == cluster && database != 0:
		return errors.New("a cluster has only database 0: use the prefix option to share one")
	}
	t.database = int(database)
	return nil
}

func (t *target) readOptions(query string, secure bool) error {
	values, err := url.ParseQuery(query)
	take := func(name string) string {
		defer values.Del(name)
		return values.Get(name)
	}
	t.prefix = cmp.Or(take("prefix"), "culvert")
	t.sentinelUser, t.sentinelPassword = take("sentinel_user"), take("sentinel_password")
	ca, cert, key := take("ca"), take("cert"), take("key")
	switch {
	case err != nil || len(values) > 0:
		return errors.New("the only options are prefix, ca, cert, key, sentinel_user and sentinel_password")
	case !plainName.MatchString(t.prefix):
		return errors.New("the prefix may hold only letters, digits, '_', '.' and '-'")
	case secure:
		t.tls, err = loadTLS(ca, cert, key)
	case ca+cert+key != "":
		return errors.New("ca, cert and key are for TLS: start the URL with rediss")
	}
	return err
}

func loadTLS(caFile, certFile, keyFile string) (*tls.Config, error) {
	config := new(tls.Config)
	if caFile != "" {
		authorities, err := textfile.Read(caFile)
		if err != nil {
			return nil, fmt.Errorf("ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, errors.New("the ca file holds no PEM certificate")
		}
	}
	if certFile+keyFile != "" {
		certPEM, certErr := textfile.Read(certFile)
		keyPEM, keyErr := textfile.Read(keyFile)
		cert, err := trust.KeyPair(certPEM, keyPEM)
		err = cmp.Or(certErr, keyErr, err)
		if err != nil {
			return nil, fmt.Errorf("cert and key: %w", err)
		}
		config.Certificates = []tls.Certificate{cert}
	}
	return config, nil
}
