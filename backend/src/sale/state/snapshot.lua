-- Reads a sale at one instant. KEYS: the sale, buyers, pending orders, the stream.

local figures = redis.call('HMGET', KEYS[1], 'open', 'generation', 'stock', 'restocked', 'begin', 'end', 'captcha')
for i = 1, 7 do figures[i] = tonumber(figures[i]) or 0 end
local time = redis.call('TIME')
figures[8] = redis.call('HLEN', KEYS[2])
figures[9] = redis.call('HLEN', KEYS[3])
figures[10] = redis.call('XLEN', KEYS[4])
figures[11] = time[1] * 1000 + math.floor(time[2] / 1000)
return figures
