-- Checks a captcha answer. If it is right, stores the buyer's private path and returns 1. Each captcha allows one try.
-- KEYS: the stored answer, the path. ARGV: the buyer's answer, the new path, its lifetime in seconds.

-- The same call was sent twice, after a reconnect, and the first one succeeded.
if redis.call('GET', KEYS[2]) == ARGV[2] then return 1 end
if redis.call('GETDEL', KEYS[1]) ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[2], ARGV[2], 'EX', ARGV[3])
return 1
