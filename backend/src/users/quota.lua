-- Changes a counter within a fixed window. Returns 0 if that would take it past the limit or below zero.
-- KEYS: the counter. ARGV: the change, the limit, the window in seconds.
local count = tonumber(redis.call('GET', KEYS[1]) or 0) + tonumber(ARGV[1])
if count < 0 or count > tonumber(ARGV[2]) then
  return 0
end
if not redis.call('SET', KEYS[1], count, 'XX', 'KEEPTTL') then
  redis.call('SET', KEYS[1], count, 'EX', ARGV[3])
end
return 1
