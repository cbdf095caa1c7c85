-- Admits one order. Follows gate.lua.
-- Further KEYS: buyers, pending orders, the stream, the buyer's private path.
-- Further ARGV: buyer, order id, voucher, the path given or ''. Ids stay strings: they exceed Lua's 53 bits.

local buyer, order, voucher, path = ARGV[3], ARGV[4], ARGV[5], ARGV[6]

local bought = redis.call('HGET', KEYS[3], buyer)
if bought == order then return { 'accepted', 0 } end
if sale[1] ~= '1' then return { 'closed', 0 } end
if now < tonumber(sale[3]) then return too_many() or counted('not_started') end

local remaining = tonumber(sale[4]) - now
if remaining < 0 then return { 'ended', 0 } end
if tonumber(sale[2]) <= 0 then return { 'sold_out', remaining } end
if bought then return { 'already_bought', remaining } end

local limited = too_many()
if limited then return limited end
if (sale[5] == '1' or path ~= '') and redis.call('GET', KEYS[6]) ~= path then return counted('captcha_required') end

-- A full Redis refuses a script at its first write or not at all, so these four happen together.
local message = voucher .. ':' .. buyer .. ':' .. order .. ':' .. sale[6]
redis.call('XADD', KEYS[5], '*', 'order', message)
redis.call('HSET', KEYS[4], buyer, message)
redis.call('HSET', KEYS[3], buyer, order)
redis.call('HINCRBY', KEYS[1], 'stock', -1)
return { 'accepted', 0 }
