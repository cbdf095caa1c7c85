-- Trades the right answer for a private path. Any answer uses the captcha up.
-- KEYS: the answer, the path. ARGV: the answer given, the new path, its lifetime in seconds.

if redis.call('GET', KEYS[2]) == ARGV[2] then return 1 end
if redis.call('GETDEL', KEYS[1]) ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[2], ARGV[2], 'EX', ARGV[3])
return 1
