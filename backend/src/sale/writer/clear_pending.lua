-- Removes orders that the database now has from the pending hash. A buyer's field is deleted only if it still holds
-- this very message, since the buyer may have ordered again after a failure.
-- KEYS: the pending orders. ARGV: the messages.

local buyers = {}
for i, message in ipairs(ARGV) do buyers[i] = string.match(message, ':(%d+):') end

local written = {}
for i, pending in ipairs(redis.call('HMGET', KEYS[1], unpack(buyers))) do
  if pending == ARGV[i] then written[#written + 1] = buyers[i] end
end
if #written > 0 then redis.call('HDEL', KEYS[1], unpack(written)) end
