#!lua flags=allow-oom
-- Gives the lock KEYS[1] another ARGV[2] milliseconds, if ARGV[1] still owns it. Zero milliseconds release it.
if redis.call('GET', KEYS[1]) ~= ARGV[1] then
  return 0
end
return redis.call('PEXPIRE', KEYS[1], ARGV[2])
