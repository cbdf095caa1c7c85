-- The prelude of admit.lua and of the captcha's issue.lua: reads the sale, and limits one buyer's attempts.
-- KEYS: 1 the sale, 2 the buyer's attempt counter.
-- ARGV: 1 the most attempts in one window, 2 that window in milliseconds.
-- Both scripts return a status, and for how many milliseconds it stays true (0 if that is unknown).

local open, stock, begins, ends, captcha, generation =
  unpack(redis.call('HMGET', KEYS[1], 'open', 'stock', 'begin', 'end', 'captcha', 'generation'))
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- The reply for a buyer who has used up the window's attempts, or nil.
local function too_many()
  if tonumber(redis.call('GET', KEYS[2]) or 0) >= tonumber(ARGV[1]) then
    return { 'too_many', redis.call('PTTL', KEYS[2]) }
  end
end

-- Counts one attempt, and returns the reply for this status.
local function count_attempt(status)
  if redis.call('INCR', KEYS[2]) == 1 then
    redis.call('PEXPIRE', KEYS[2], ARGV[2])
  end
  return { status, 0 }
end

