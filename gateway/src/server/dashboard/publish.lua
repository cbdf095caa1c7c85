#!lua
-- Stores one node's report. Removes the nodes that have not reported for `retention` ms, and the oldest beyond
-- `max_nodes`.
-- KEYS: when each node last reported (by Redis's clock, in ms), the reports, the histories.
local last_seen, reports, histories = KEYS[1], KEYS[2], KEYS[3]
local node, report, history = ARGV[1], ARGV[2], ARGV[3]
local retention, max_nodes = tonumber(ARGV[4]), tonumber(ARGV[5])

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('ZADD', last_seen, now, node)
redis.call('HSET', reports, node, report)
if history ~= '' then
  redis.call('HSET', histories, node, history)
end

local excess = math.max(redis.call('ZCOUNT', last_seen, 0, now - retention), redis.call('ZCARD', last_seen) - max_nodes)
if excess > 0 then
  for _, id in ipairs(redis.call('ZRANGE', last_seen, 0, excess - 1)) do
    redis.call('ZREM', last_seen, id)
    redis.call('HDEL', reports, id)
    redis.call('HDEL', histories, id)
  end
end
for _, key in ipairs(KEYS) do
  redis.call('PEXPIRE', key, retention)
end
