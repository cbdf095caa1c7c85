#!lua
-- Stores an entry, and keeps its shard within its capacity by evicting the entries closest to expiry. Safe to run twice.
-- The first line makes a full Redis refuse the whole script.
-- Returns the keys of the evicted entries, for the caller to delete: some hosts forbid a script to touch a key that it
-- has not declared.
local entry, by_expiry, sizes = KEYS[1], KEYS[2], KEYS[3]
local shard, name, value = ARGV[1], ARGV[2], ARGV[3]
local ttl, size, capacity = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])

-- Redis may have evicted one of the two keys of the shard's index. Then start the index afresh.
if redis.call('EXISTS', by_expiry, sizes) == 1 then
  redis.call('UNLINK', by_expiry, sizes)
end

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local total = tonumber(redis.call('HGET', sizes, 'total') or 0) + size

local function unindex(member)
  total = total - tonumber(redis.call('HGET', sizes, member) or 0)
  redis.call('HDEL', sizes, member)
  redis.call('ZREM', by_expiry, member)
end

unindex(name)
for _, expired in ipairs(redis.call('ZRANGE', by_expiry, '-inf', '(' .. now, 'BYSCORE', 'LIMIT', 0, 4)) do
  unindex(expired)
end
local evicted = {}
while total > capacity do
  local soonest = redis.call('ZRANGE', by_expiry, 0, 0)[1]
  if not soonest then
    total = size
    break
  end
  unindex(soonest)
  evicted[#evicted + 1] = shard .. soonest
end

redis.call('SET', entry, value, 'PX', ARGV[4])
redis.call('ZADD', by_expiry, now + ttl, name)
redis.call('HSET', sizes, name, size, 'total', total)
if redis.call('PTTL', sizes) < ttl then
  redis.call('PEXPIRE', by_expiry, ARGV[4])
  redis.call('PEXPIRE', sizes, ARGV[4])
end
return evicted
