-- What every buyer's script starts with.
-- KEYS: the sale, the buyer's count of attempts. ARGV: attempts allowed, their window in milliseconds.

local sale = redis.call('HMGET', KEYS[1], 'open', 'stock', 'begin', 'end', 'captcha', 'generation')
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- Every answer is a word and, for some words, how many milliseconds it holds.
local function too_many()
  if tonumber(redis.call('GET', KEYS[2]) or 0) >= tonumber(ARGV[1]) then
    return { 'too_many', redis.call('PTTL', KEYS[2]) }
  end
end

local function counted(word)
  if redis.call('INCR', KEYS[2]) == 1 then
    redis.call('PEXPIRE', KEYS[2], ARGV[2])
  end
  return { word, 0 }
end

