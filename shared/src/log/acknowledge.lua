#!lua flags=allow-oom
-- Notes in the hash KEYS[1] that the holder of lease ARGV[1] has applied epoch ARGV[2] up to record ARGV[3].
local stored = redis.call('HMGET', KEYS[1], 'epoch', ARGV[1])
local expiry, applied = string.match(stored[2] or '', '^(%d+) (%d+)$')
if stored[1] == ARGV[2] and expiry and tonumber(applied) < tonumber(ARGV[3]) then
  redis.call('HSET', KEYS[1], ARGV[1], expiry .. ' ' .. ARGV[3])
end
