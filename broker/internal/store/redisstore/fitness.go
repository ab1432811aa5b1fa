package redisstore

import (
	"errors"
	"strconv"
	"strings"
)

const oldestMajorVersion = 7

var errUnfit = errors.New("the server cannot be used as it is set up")

// Failure is an exchange with Redis that failed. The store logs these itself, at a bounded rate.
type Failure struct {
	// Cure is set when Redis answers but cannot be used as it is set up. It names no address or secret.
	Cure string
	err  error
}

func (f *Failure) Error() string {
	if f.Cure != "" {
		return f.Cure
	}
	return "redis: " + f.err.Error()
}

func (f *Failure) Unwrap() error { return f.err }

// fitnessLua sets facts to lines of name:value. It asks INFO, because hosted services often turn CONFIG off.
const fitnessLua = `
local server, memory = redis.pcall('INFO', 'server'), redis.pcall('INFO', 'memory')
if type(server) ~= 'string' or type(memory) ~= 'string' then
	return {'0', 'denied:INFO'}
end
local facts = ''
for _, name in ipairs({'redis_version', 'maxmemory', 'maxmemory_policy'}) do
	facts = facts .. (string.match(server .. memory, '\n' .. name .. ':[^\r]*') or '')
end
for _, call in ipairs({
	{'EXISTS'}, {'SET', ''}, {'DEL'}, {'PEXPIRE', '1'}, {'PEXPIREAT', '1'}, {'PEXPIRETIME'},
	{'HGET', ''}, {'HMGET', ''}, {'HSET', '', ''}, {'HDEL', ''},
	{'ZADD', '0', ''}, {'ZREM', ''}, {'ZRANGE', '0', '0'}, {'ZCOUNT', '0', '0'}, {'ZREMRANGEBYSCORE', '0', '0'},
}) do
	local known, allowed = pcall(function() return redis.acl_check_cmd(call[1], KEYS[1], unpack(call, 2)) end)
	if known and not allowed then
		return {'0', facts .. '\ndenied:' .. call[1]}
	end
end
`

// cureFor says what must change before a server with these facts can be used, or is empty.
func cureFor(lines string) string {
	facts := map[string]string{}
	for line := range strings.SplitSeq(lines, "\n") {
		name, value, _ := strings.Cut(line, ":")
		facts[name] = value
	}
	majorText, _, _ := strings.Cut(facts["redis_version"], ".")
	major, err := strconv.Atoi(majorText)
	switch policy := facts["maxmemory_policy"]; {
	case err == nil && major < oldestMajorVersion:
		return "the broker's Redis is too old: upgrade it to 7.0 or later"
	case facts["denied"] != "":
		return "the broker's Redis does not let it run " + facts["denied"] + ": allow that command to the broker's user"
	case policy != "" && policy != "noeviction" && facts["maxmemory"] != "0":
		// Every key of ours expires, so the volatile policies take them too.
		return "the broker's Redis may evict running matches and their kicks: set its maxmemory-policy to noeviction"
	}
	return ""
}
