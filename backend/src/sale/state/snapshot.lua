-- Reads a sale's state atomically, with 0 for whatever is missing.
-- KEYS: the sale, the buyers, the pending orders, the stream.

local snapshot = redis.call('HMGET', KEYS[1], 'open', 'generation', 'stock', 'restocked', 'begin', 'end', 'captcha')
for i = 1, 7 do snapshot[i] = tonumber(snapshot[i]) or 0 end
local time = redis.call('TIME')
snapshot[8] = redis.call('HLEN', KEYS[2])
snapshot[9] = redis.call('HLEN', KEYS[3])
snapshot[10] = redis.call('XLEN', KEYS[4])
snapshot[11] = time[1] * 1000 + math.floor(time[2] / 1000)
return snapshot
