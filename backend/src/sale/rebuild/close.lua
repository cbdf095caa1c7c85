#!lua flags=allow-oom
-- Closes the sale to new orders, and returns the next generation. Only that generation can open it again.
-- It runs on a full Redis too, because it is the first step of freeing a sale that is over.
-- KEYS: the sale. ARGV: the generation in the database.
-- A generation is at least the current time in milliseconds. So keys left over from another database, as after a reset,
-- do not match this one's generation by accident.

local last = math.max(tonumber(ARGV[1]), tonumber(redis.call('HGET', KEYS[1], 'generation') or 0))
local generation = math.max(last + 1, redis.call('TIME')[1] * 1000)
redis.call('HSET', KEYS[1], 'open', 0, 'generation', generation)
return generation
