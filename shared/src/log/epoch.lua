#!lua flags=allow-oom
-- The prelude of append.lua and renew.lua: loads the log's state, and starts a new epoch if records may have been lost.
-- The log's size is bounded, so these scripts may write even when Redis is out of memory.
--
-- KEYS[1] is the stream. Its entry ids are `<epoch>-<seq>`.
-- KEYS[2] is the state hash: `replid`, `epoch`, `head` (the last seq), and one field `lease:<node>` for each node.
-- A lease's value is `<expiry> <seq>`: the node may serve from its caches until the expiry, and whenever it does, it
-- has applied the log at least up to seq.
-- ARGV[1] is the length of a lease. All times are in microseconds, by Redis's clock.
local stream, state, lease = KEYS[1], KEYS[2], tonumber(ARGV[1])

-- Formats an integer in full. Lua's default would give a large one an exponent.
local function digits(number)
  return string.format('%.0f', number)
end

local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local replid = string.match(redis.call('INFO', 'replication'), 'master_replid:(%x+)')
local stored = redis.call('HMGET', state, 'replid', 'epoch', 'head')
local epoch, head = stored[2], tonumber(stored[3])

-- A restart or a failover changes the replication id. After that, or if a key is gone, records may be missing, so start
-- a new epoch. An epoch's number is the time at which it began.
if stored[1] ~= replid or redis.call('EXISTS', stream) == 0 then
  epoch, head = digits(now), 0
  redis.call('UNLINK', stream, state)
  redis.call('HSET', state, 'replid', replid, 'epoch', epoch, 'head', 0)
  redis.call('XADD', stream, epoch .. '-0', 'record', '{}')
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
    end
  end
  return seq, nodes
end
