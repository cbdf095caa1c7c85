#!lua flags=allow-oom
-- Adds the restocked units that Redis has not seen yet. Returns 0 unless the sale is open in this generation.
-- KEYS: the sale. ARGV: the generation, the running total of restocked units.

local sale = redis.call('HMGET', KEYS[1], 'open', 'generation', 'restocked')
if sale[1] ~= '1' or sale[2] ~= ARGV[1] then return 0 end

local unseen = ARGV[2] - sale[3]
if unseen > 0 then
  redis.call('HINCRBY', KEYS[1], 'stock', unseen)
  redis.call('HSET', KEYS[1], 'restocked', ARGV[2])
end
return 1
