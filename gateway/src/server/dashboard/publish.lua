#!lua
-- Stores one node's report, and forgets the nodes that have been silent for too long.
-- KEYS: when each node was last heard (by Redis's clock, in ms), the reports, the histories.
local heard, reports, histories = KEYS[1], KEYS[2], KEYS[3]
local node, report, history = ARGV[1], ARGV[2], ARGV[3]
local kept, max_nodes = tonumber(ARGV[4]), tonumber(ARGV[5])

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('ZADD', heard, now, node)
redis.call('HSET', reports, node, report)
if history ~= '' then
  redis.call('HSET', histories, node, history)
end

local surplus = math.max(redis.call('ZCOUNT', heard, 0, now - kept), redis.call('ZCARD', heard) - max_nodes)
if surplus > 0 then
  for _, gone in ipairs(redis.call('ZRANGE', heard, 0, surplus - 1)) do
    redis.call('ZREM', heard, gone)
    redis.call('HDEL', reports, gone)
    redis.call('HDEL', histories, gone)
  end
end
for _, key in ipairs(KEYS) do
  redis.call('PEXPIRE', key, kept)
end
