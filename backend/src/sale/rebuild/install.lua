-- One step of copying a rebuilt sale into Redis. Returns 0, and changes nothing, if another generation has taken over.
-- KEYS: the sale, the buyers, the pending orders, the stream.
-- ARGV: the generation, the step's name, then the fields and values that it sets.

local sale = redis.call('HMGET', KEYS[1], 'generation', 'open')
if sale[1] ~= ARGV[1] then return 0 end
-- Already open, so this call is a repeat. Running it again would overwrite orders admitted since.
if sale[2] == '1' then return 1 end

local step = ARGV[2]
if step == 'clear' then
  redis.call('UNLINK', KEYS[2], KEYS[3])
elseif step == 'buyers' then
  redis.call('HSET', KEYS[2], unpack(ARGV, 3))
elseif step == 'open' then
  redis.call('HSET', KEYS[1], 'open', 1, unpack(ARGV, 3))
elseif step == 'remove' then
  redis.call('UNLINK', unpack(KEYS))
end
return 1
