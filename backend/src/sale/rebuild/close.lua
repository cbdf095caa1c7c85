-- Closes admission and returns the generation that alone may open it again.
-- KEYS: the sale. ARGV: the generation in the database.
-- Generations follow the clock, so that keys left by another database never pass for this one's.

local last = math.max(tonumber(ARGV[1]), tonumber(redis.call('HGET', KEYS[1], 'generation') or 0))
local generation = math.max(last + 1, redis.call('TIME')[1] * 1000)
redis.call('HSET', KEYS[1], 'open', 0, 'generation', generation)
return generation
