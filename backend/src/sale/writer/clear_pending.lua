-- Forgets pending orders whose fate the database now records, but not a later order of the same buyer.
-- KEYS: pending orders. ARGV: messages.

local buyers = {}
for i, message in ipairs(ARGV) do buyers[i] = string.match(message, ':(%d+):') end

local settled = {}
for i, pending in ipairs(redis.call('HMGET', KEYS[1], unpack(buyers))) do
  if pending == ARGV[i] then settled[#settled + 1] = buyers[i] end
end
if #settled > 0 then redis.call('HDEL', KEYS[1], unpack(settled)) end
