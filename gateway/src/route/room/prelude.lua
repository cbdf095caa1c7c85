-- The prelude of visit.lua and tick.lua. local_store.rs does the same for one node.
-- KEYS: 1 the room, a hash; 2 the passes inside, by expiry; 3 the tickets that were exchanged, by place.
-- ARGV[1] is the request, as store.rs describes it. Times are in milliseconds, by Redis's clock.

local room, inside, used = KEYS[1], KEYS[2], KEYS[3]
local request = cjson.decode(ARGV[1])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function get(field)
  return tonumber(redis.call('HGET', room, field))
end

-- Fixes which tickets are shuffled, before any later one is issued.
local function open_if_due()
  if now >= request.opens_at and not get('shuffled') then
    redis.call('HSET', room, 'shuffled', get('issued'))
  end
end

-- The bucket is stored as the time at which it is full again.
local function refill_time()
  return math.min(math.max((get('full_at') or 0) - now, 0), request.burst * request.interval_ms)
end

local function tokens()
  return request.burst - refill_time() / request.interval_ms
end

-- Ghosts are the passes that were inside when Redis lost its data, and have not been seen since.
local function ghosts()
  return (get('ghosts_until') or 0) > now and math.max(get('ghosts'), 0) or 0
end

local function count_inside()
  return redis.call('ZCOUNT', inside, now, '+inf') + ghosts()
end

