-- Stores a new code, unless the phone was sent one a moment ago. Returns 1 if this code is the stored one.
-- KEYS: the code, its wrong tries, the pause between sends. ARGV: the code, its lifetime, the pause, a nonce.
local cooldown = redis.call('GET', KEYS[3])
if cooldown then
  -- Redis Cluster's client may run a script twice.
  return cooldown == ARGV[4] and 1 or 0
end
redis.call('SET', KEYS[3], ARGV[4], 'EX', ARGV[3])
redis.call('SET', KEYS[1], ARGV[1], 'EX', ARGV[2])
redis.call('DEL', KEYS[2])
return 1
