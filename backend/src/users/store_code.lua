-- Stores a new code, unless the phone is still in the cooldown after its last one. Returns 1 if this code is stored.
-- KEYS: the code, its count of wrong tries, the cooldown.
-- ARGV: the code, its lifetime in seconds, the cooldown in seconds, a nonce.
local cooldown = redis.call('GET', KEYS[3])
if cooldown then
  -- The Redis Cluster client may send a script twice. The nonce shows whether this same call set the cooldown.
  return cooldown == ARGV[4] and 1 or 0
end
redis.call('SET', KEYS[3], ARGV[4], 'EX', ARGV[3])
redis.call('SET', KEYS[1], ARGV[1], 'EX', ARGV[2])
redis.call('DEL', KEYS[2])
return 1
