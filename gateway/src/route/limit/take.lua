-- Takes a token from a fleet-wide bucket. The algorithm is that of buckets.rs, on Redis's clock, in microseconds.
-- KEYS[1] is one set of buckets: a hash that maps each subject to the time at which its bucket is full again.
-- Returns the wait for a token (0 if there was one), and the time until the bucket is full.
local set, subject = KEYS[1], ARGV[1]
local interval, refill, set_size = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local may_overdraw = ARGV[5] == '1'

local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local full_at = redis.call('HGET', set, subject)
-- The cap also covers a clock that was set back, and a limit that was made more generous.
local full_in = math.min(math.max((full_at or 0) - now, 0), 2 * refill)

local wait = math.max(full_in + interval - refill, 0)
if wait > 0 and not may_overdraw then
  return { wait, full_in }
end

-- A new subject in a full set evicts the fullest bucket.
if not full_at and redis.call('HLEN', set) >= set_size then
  local buckets, fullest = redis.call('HGETALL', set), 1
  for at = 3, #buckets, 2 do
    if tonumber(buckets[at + 1]) < tonumber(buckets[fullest + 1]) then
      fullest = at
    end
  end
  redis.call('HDEL', set, buckets[fullest])
end

full_in = math.min(full_in + interval, 2 * refill)
redis.call('HSET', set, subject, string.format('%.0f', now + full_in))
local ttl = math.ceil(full_in / 1000) + 1
if redis.call('PTTL', set) < ttl then
  redis.call('PEXPIRE', set, ttl)
end
return { wait, full_in }
