-- Accepts or refuses one order, atomically. It runs after prelude.lua, which takes the first two KEYS and ARGV.
-- KEYS: 3 the buyers, 4 the pending orders, 5 the stream, 6 the buyer's private path.
-- ARGV: 3 the buyer, 4 the new order id, 5 the voucher, 6 the path in the request, or ''.
-- Ids stay strings, because a Lua number holds only 53 bits.

local buyer, order, voucher, path = ARGV[3], ARGV[4], ARGV[5], ARGV[6]

local bought = redis.call('HGET', KEYS[3], buyer)
-- The same call was sent twice, after a reconnect, and the first one succeeded.
if bought == order then return { 'accepted', 0 } end
if open ~= '1' then return { 'closed', 0 } end
if now < tonumber(begins) then return too_many() or count_attempt('not_started') end

local remaining = tonumber(ends) - now
if remaining < 0 then return { 'ended', 0 } end
if tonumber(stock) <= 0 then return { 'sold_out', remaining } end
if bought then return { 'already_bought', remaining } end

local limited = too_many()
if limited then return limited end
if (captcha == '1' or path ~= '') and redis.call('GET', KEYS[6]) ~= path then
  return count_attempt('captcha_required')
end

-- When Redis is out of memory, it fails a script at its first write or not at all. So all four writes happen, or none.
local message = voucher .. ':' .. buyer .. ':' .. order .. ':' .. generation
redis.call('XADD', KEYS[5], '*', 'order', message)
redis.call('HSET', KEYS[4], buyer, message)
redis.call('HSET', KEYS[3], buyer, order)
redis.call('HINCRBY', KEYS[1], 'stock', -1)
return { 'accepted', 0 }
