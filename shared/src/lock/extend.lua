#!lua flags=allow-oom
-- Sets the lock KEYS[1] to expire in ARGV[2] milliseconds, if the token ARGV[1] still owns it. 0 releases the lock.
if redis.call('GET', KEYS[1]) ~= ARGV[1] then
  return 0
end
return redis.call('PEXPIRE', KEYS[1], ARGV[2])
