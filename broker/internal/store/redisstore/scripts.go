package redisstore

import "github.com/redis/go-redis/v9"

const clockLua = `
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
`

// indexLua keeps the indexes of a space. Members of a sorted set cannot expire, so "filed" remembers which indexes
// hold an id, and "due" when to take it out of them. All these keys share the hash slot of the declared ones.
const indexLua = clockLua + `
local space = ARGV[1]
local filed, due = space .. 'filed', space .. 'due'

local function unfile(id)
	local indexes = redis.call('HGET', filed, id)
	for _, index in ipairs(cjson.decode(indexes or '[]')) do
		redis.call('ZREM', space .. index, id)
	end
	redis.call('HDEL', filed, id)
	redis.call('ZREM', due, id)
end

local function sweep(count)
	for _, id in ipairs(redis.call('ZRANGE', due, '-inf', now - 1, 'BYSCORE', 'LIMIT', 0, count)) do
		unfile(id)
	end
end
`

// swapScript answers with nothing if it wrote, and otherwise with the revision and JSON that it found. A resend
// finds its receipt, even if others have written since.
var swapScript = redis.NewScript(indexLua + `
local record, receipt = KEYS[1], KEYS[2]
local id, expected, nonce, json, life, receiptLife, region, evenIfFull, hearing = unpack(ARGV, 2, 10)
if redis.call('EXISTS', receipt) == 1 then
	return {}
end
local current = redis.call('HMGET', record, 'revision', 'json')
if (current[1] or '') ~= expected then
	return {current[1] or '', current[2] or ''}
end

-- Redis checks maxmemory at a script's first write only, and only if that one could use memory. So a
-- full Redis refuses new matches and rooms, and goes on hearing relays and serving the matches that it has.
if current[1] or evenIfFull == '1' then
	redis.call('DEL', receipt)
end
redis.call('SET', receipt, '', 'PX', receiptLife)
unfile(id)
if tonumber(life) <= 0 then
	redis.call('DEL', record)
	return {}
end
local expires = now + life
local expiresText = string.format('%.0f', expires) -- Redis 7.2.0 to 7.2.4 write a round number with an exponent
redis.call('HSET', record, 'revision', nonce, 'json', json)
if hearing ~= '' then
	redis.call('HSET', record, 'hearing', hearing)
end
redis.call('PEXPIREAT', record, expiresText)

local function outlive(key)
	if redis.call('PEXPIRETIME', key) < expires then
		redis.call('PEXPIREAT', key, expiresText)
	end
end
local indexes = {}
for i = 11, #ARGV, 2 do
	redis.call('ZADD', space .. ARGV[i], ARGV[i + 1], id)
	outlive(space .. ARGV[i])
	table.insert(indexes, ARGV[i])
end
if #indexes > 0 then
	redis.call('HSET', filed, id, cjson.encode(indexes))
	redis.call('ZADD', due, expires, id)
	outlive(filed)
	outlive(due)
	sweep(8) -- more than a write adds, so expired ids cannot pile up
end
if region ~= '' then
	local regions = space .. '` + regions + `'
	redis.call('ZADD', regions, 'GT', expires, region)
	redis.call('ZREMRANGEBYSCORE', regions, '-inf', now - 1)
	outlive(regions)
end
return {}
`)

// pageScript answers "page" and the records. If some had expired, it clears a batch of those and answers "again",
// so that other clients are served in between.
var pageScript = redis.NewScript(indexLua + `
local index, from, limit = KEYS[1], ARGV[2], ARGV[3]
local ids
if from == '' then
	ids = redis.call('ZRANGE', index, '+inf', '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, limit)
else
	ids = redis.call('ZRANGE', index, from, '+', 'BYLEX', 'LIMIT', 0, limit)
end
local reply = {'page'}
for _, id in ipairs(ids) do
	local json = redis.call('HGET', space .. 'record:' .. id, 'json')
	if json then
		table.insert(reply, json)
	else
		unfile(id)
		redis.call('ZREM', index, id) -- in case "filed" was evicted
	end
end
if #reply <= #ids then
	sweep(256)
	return {'again'}
end
return reply
`)

// entriesScript is pageScript for a range of an index's own entries, with no records.
var entriesScript = redis.NewScript(indexLua + `
sweep(256)
if redis.call('ZCOUNT', due, '-inf', now - 1) > 0 then
	return {'again'}
end
local reply = redis.call('ZRANGE', KEYS[1], ARGV[2], ARGV[3], 'BYLEX', 'LIMIT', 0, ARGV[4])
table.insert(reply, 1, 'page')
return reply
`)

var regionsScript = redis.NewScript(clockLua + `
return redis.call('ZRANGE', KEYS[1], now, '+inf', 'BYSCORE')
`)

// ageScript answers with milliseconds, and the facts of fitnessLua. A flush or a long silence removes its key. A promoted
// replica, or a server restarted from disk, has the key but may lack later writes, and gives itself away by its run id.
var ageScript = redis.NewScript(clockLua + fitnessLua + `
local key, restart, maxSilence = KEYS[1], ARGV[1] == '1', ARGV[2]
local master = string.match(server, 'run_id:(%x+)') or ''
local last = redis.call('HMGET', key, 'since', 'master')
local since = tonumber(last[1])
if restart or not since or since > now or last[2] ~= master then
	since = now
end
redis.call('DEL', key) -- a first write that uses no memory lets the script run on a full Redis
redis.call('HSET', key, 'since', since, 'master', master)
redis.call('PEXPIRE', key, maxSilence)
return {string.format('%.0f', now - since), facts}
`)
