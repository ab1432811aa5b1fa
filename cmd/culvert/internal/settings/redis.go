package settings

import (
	"errors"
	"strings"
)

// RedisURL returns the value of --redis or, without that, of its variable. Only the variable may hold a password,
// because every user of a machine can read a command line.
func RedisURL(flag string) (string, error) {
	if flag == "" {
		return Secret(redisVariable)
	}
	if hasPassword(flag) {
		return "", errors.New("--redis holds a password, which ps would show: put it in " + RedisPasswordVariable +
			" or " + SentinelPasswordVariable + ", or the whole URL in " + redisVariable)
	}
	return flag, nil
}

// hasPassword does not use [net/url], which cannot read a list of hosts.
func hasPassword(url string) bool {
	if _, rest, ok := strings.Cut(url, "://"); ok {
		url = rest
	}
	credentials := url[:max(strings.LastIndexByte(url, '@'), 0)]
	return strings.Contains(credentials, ":") || strings.Contains(url, "password=")
}
