-- Merges what one node knows into the room, and returns the result. It runs after prelude.lua.
-- KEYS: 4 the ended passes, in order; 5 the nodes, by when each last registered.
-- ARGV: 2 what the node knows, or ''; 3 its pace; 4 its controls; 5 the renewed and the ended passes;
--       6 how many ended passes it has heard of; 7 its id if it is time to register, or ''.
-- Returns the state as JSON, the passes that have ended since, and the new value for ARGV[6].

local ended, nodes = KEYS[4], KEYS[5]
local known = ARGV[2] ~= '' and cjson.decode(ARGV[2])
local passes, heard = cjson.decode(ARGV[5]), tonumber(ARGV[6])
local LIFETIME, NODE_TIMEOUT, MAX_ENDED, BATCH = 86400000, 5000, 10000, 1000

-- The older line wins, because a newer one was begun by a node that could not remember it.
local line = get('line')
if known and (not line or known.line < line and not known.is_provisional) then
  line = known.line
  redis.call('HDEL', room, 'shuffled', 'pace_at')
  -- The bucket starts empty, since nobody knows how much of it was spent.
  redis.call('HSET', room, 'line', line, 'issued', known.issued, 'admitted', known.admitted, 'redeemed', known.redeemed,
    'full_at', now + request.burst * request.interval_ms, 'ghosts', known.inside, 'ghosts_until', now + request.pass_ms)
elseif not line then
  line = now
  redis.call('HSET', room, 'line', line, 'issued', 0, 'admitted', 0, 'redeemed', 0)
end

if known and known.line == line then
  local issued = math.max(known.issued, request.issued)
  if issued > get('issued') then redis.call('HSET', room, 'issued', issued) end
  if known.shuffled ~= cjson.null then redis.call('HSETNX', room, 'shuffled', known.shuffled) end
  local pace_at = get('pace_at')
  if not pace_at or known.pace_at > pace_at + request.lead_ms then
    redis.call('HSET', room, 'pace', ARGV[3], 'pace_at', known.pace_at)
    redis.call('ZREMRANGEBYSCORE', used, '-inf', known.floor - 1)
  end
end
if known and known.controls_version > (get('controls_version') or 0) then
  redis.call('HSET', room, 'controls', ARGV[4], 'controls_version', known.controls_version)
end
open_if_due()
-- After a rise of the rate, the bucket must not take as long to fill as it would have at the old one.
if (get('full_at') or 0) > now + refill_time() + 1 then redis.call('HSET', room, 'full_at', now + refill_time()) end
if request.is_blocked then redis.call('HSET', room, 'blocked_at', now) end

local function forget_ghost()
  if ghosts() > 0 then redis.call('HINCRBY', room, 'ghosts', -1) end
end
for _, pass in ipairs(passes.renewed) do
  if not redis.call('ZSCORE', ended, pass[1]) and redis.call('ZADD', inside, 'GT', pass[2], pass[1]) == 1 then
    forget_ghost()
  end
end
for _, id in ipairs(passes.ended) do
  if not redis.call('ZSCORE', ended, id) then
    redis.call('ZADD', ended, redis.call('HINCRBY', room, 'ended', 1), id)
    if redis.call('ZREM', inside, id) == 0 then forget_ghost() end
  end
end

if ARGV[7] ~= '' then
  redis.call('ZADD', nodes, now, ARGV[7])
  redis.call('ZREMRANGEBYSCORE', nodes, '-inf', now - NODE_TIMEOUT)
  redis.call('ZREMRANGEBYSCORE', inside, '-inf', now)
  redis.call('ZREMRANGEBYRANK', ended, 0, -MAX_ENDED - 1)
  for _, key in ipairs(KEYS) do redis.call('PEXPIRE', key, LIFETIME) end
end

if heard > (get('ended') or 0) then heard = 0 end
local news = redis.call('ZRANGE', ended, heard + 1, '+inf', 'BYSCORE', 'LIMIT', 0, BATCH)
if #news > 0 then heard = tonumber(redis.call('ZSCORE', ended, news[#news])) end

local pace, controls, shuffled = unpack(redis.call('HMGET', room, 'pace', 'controls', 'shuffled'))
local state = string.format(
  '{"line":%.0f,"issued":%.0f,"shuffled":%s,"admitted":%.0f,"redeemed":%.0f,"inside":%.0f,"tokens":%f,' ..
  '"blocked_at":%.0f,"nodes":%d,"now":%.0f,"pace":%s,"controls":%s}',
  line, get('issued'), shuffled or 'null', get('admitted'), get('redeemed'), count_inside(), tokens(),
  get('blocked_at') or 0, redis.call('ZCARD', nodes), now, pace or '{}', controls or '{}')
return { state, news, heard }
