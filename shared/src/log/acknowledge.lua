#!lua flags=allow-oom
-- Records how far a node has applied the log. It never moves a position back, and never creates or extends a lease.
-- KEYS: the state hash (see epoch.lua). ARGV: the lease's field, the node's epoch, its last applied sequence number.
local stored = redis.call('HMGET', KEYS[1], 'epoch', ARGV[1])
local expiry, applied = string.match(stored[2] or '', '^(%d+) (%d+)$')
if stored[1] == ARGV[2] and expiry and tonumber(applied) < tonumber(ARGV[3]) then
  redis.call('HSET', KEYS[1], ARGV[1], expiry .. ' ' .. ARGV[3])
end
