#!lua flags=allow-oom
-- The prelude of append.lua and renew.lua: loads the log's state, and starts a new epoch if records may have been lost.
-- The log's size is bounded, so these scripts may write even when Redis is out of memory.
--
-- KEYS[1] is the stream. Its entry ids are `<epoch>-<seq>`.
-- KEYS[2] is the state hash:
--   replid, epoch, head  the server's replication id, the epoch, and its last seq
--   run_id               the server process on which the epoch began
--   lease:<member>       `<expiry> <seq>`: the node may serve from its caches until the expiry, and whenever it does,
--                        it has applied the log at least up to seq. No other field may have a value of this form.
--   expired_at           when a lease was last found to have expired
--   previous             `<epoch>:<head>:<expired_at>` of the epoch before, if Redis still had them
--   roster               a counter that changes whenever the members or their reports do
--   fast_until           until when some node counts as having a fast link
-- KEYS[3] is a sorted set of the members, scored by the end of their registration.
-- ARGV[1] is the length of a lease, and ARGV[2] the caller's id. All times are in microseconds, by Redis's clock.
local stream, state, members = KEYS[1], KEYS[2], KEYS[3]
local lease, member = tonumber(ARGV[1]), ARGV[2]

-- Formats an integer in full. Lua's default would give a large one an exponent.
local function digits(number)
  return string.format('%.0f', number)
end

local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local replication = redis.call('INFO', 'replication')
local replid = string.match(replication, 'master_replid:(%x+)')
local stored = redis.call('HMGET', state, 'replid', 'epoch', 'head', 'expired_at', 'run_id')
local epoch, head = stored[2], tonumber(stored[3])

local function run_id()
  return string.match(redis.call('INFO', 'server'), 'run_id:(%x+)')
end

-- A primary also takes a new replication id when it gets its first replica, or has long had none. That loses nothing.
-- It shows as the same process with no second id, which a promotion would have set.
if stored[1] ~= replid and string.find(replication, 'master_replid2:0+\r') and stored[5] == run_id() then
  stored[1] = replid
  redis.call('HSET', state, 'replid', replid)
end

-- A restart or a failover changes the replication id. After that, or if a key is gone, records may be missing, so start
-- a new epoch. An epoch's number is the time at which it began.
if stored[1] ~= replid or redis.call('EXISTS', stream) == 0 then
  epoch, head = digits(now), 0
  redis.call('UNLINK', stream, state)
  redis.call('HSET', state, 'replid', replid, 'run_id', run_id(), 'epoch', epoch, 'head', 0)
  redis.call('XADD', stream, epoch .. '-0', 'record', '{}')
  if stored[2] and stored[3] then
    redis.call('HSET', state, 'previous', stored[2] .. ':' .. stored[3] .. ':' .. (stored[4] or 0))
  end
end

-- Makes the caller a member for three leases.
local function register()
  if redis.call('ZADD', members, digits(now + 3 * lease), member) == 1 then
    redis.call('HINCRBY', state, 'roster', 1)
  end
end

-- Returns the last record that every lease holder has applied, and the number of leases. Deletes expired leases.
local function acknowledged()
  -- Leases from the previous epoch may still be running, and Redis has lost track of them. So nothing counts as
  -- acknowledged until this epoch is one lease old.
  local seq, nodes = math.abs(now - epoch) < lease and 0 or head, 0
  local fields = redis.call('HGETALL', state)
  for i = 1, #fields, 2 do
    local expiry, applied = string.match(fields[i + 1], '^(%d+) (%d+)$')
    if expiry and tonumber(expiry) > now then
      seq, nodes = math.min(seq, tonumber(applied)), nodes + 1
    elseif expiry then
      redis.call('HDEL', state, fields[i])
      redis.call('HSET', state, 'expired_at', digits(now))
    end
  end
  return seq, nodes
end
