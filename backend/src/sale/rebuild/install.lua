-- One step of installing a generation. Returns 0 if another generation has taken over.
-- KEYS: the sale, buyers, pending orders, the stream. ARGV: the generation, the step, its fields and values.

local sale = redis.call('HMGET', KEYS[1], 'generation', 'open')
if sale[1] ~= ARGV[1] then return 0 end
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
