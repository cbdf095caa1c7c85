#!lua flags=allow-oom
-- Applies restocks to the stock. The database and Redis each keep a running total of restocked units, and only the
-- difference is added, so this is idempotent. Returns 0 unless the sale is open in the given generation.
-- KEYS: the sale. ARGV: the generation, the database's running total.

local sale = redis.call('HMGET', KEYS[1], 'open', 'generation', 'restocked')
if sale[1] ~= '1' or sale[2] ~= ARGV[1] then return 0 end

local missing = ARGV[2] - sale[3]
if missing > 0 then
  redis.call('HINCRBY', KEYS[1], 'stock', missing)
  redis.call('HSET', KEYS[1], 'restocked', ARGV[2])
end
return 1
