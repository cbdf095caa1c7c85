#!lua flags=allow-oom
-- Removes a member and its lease. KEYS: the state hash, the members, the reports (see epoch.lua). ARGV: its id.
redis.call('HDEL', KEYS[1], 'lease:' .. ARGV[1])
redis.call('HDEL', KEYS[3], ARGV[1])
if redis.call('ZREM', KEYS[2], ARGV[1]) == 1 then
  redis.call('HINCRBY', KEYS[1], 'roster', 1)
end
