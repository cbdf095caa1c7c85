#!lua flags=allow-oom
-- The start of every script that needs the log's state. The log is bounded, so it may write to a full Redis.
--
-- KEYS[1] is the stream, whose ids are `<epoch>-<seq>`.
-- KEYS[2] is a hash of `replid`, `epoch` and `head`, and of one `lease:<node>` for each node: `<expiry> <seq>`, which says
-- that until the expiry the node may serve from its caches, but not without having applied that record.
-- ARGV[1] is how long a lease is honoured. All times are Redis's, in microseconds.
local stream, state, lease = KEYS[1], KEYS[2], tonumber(ARGV[1])

-- Lua would write a large number with an exponent.
local function digits(number)
  return string.format('%.0f', number)
end

local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local replid = string.match(redis.call('INFO', 'replication'), 'master_replid:(%x+)')
local stored = redis.call('HMGET', state, 'replid', 'epoch', 'head')
local epoch, head = stored[2], tonumber(stored[3])

-- After a restart or a failover, or with a key gone, records may be missing. An epoch is named after when it began.
if stored[1] ~= replid or redis.call('EXISTS', stream) == 0 then
  epoch, head = digits(now), 0
  redis.call('UNLINK', stream, state)
  redis.call('HSET', state, 'replid', replid, 'epoch', epoch, 'head', 0)
  redis.call('XADD', stream, epoch .. '-0', 'record', '{}')
end

-- The last record that no node can serve without, and the number of leases. Drops the leases that have run out.
local function acknowledged()
  -- Leases of the epoch before may still run, and nobody knows whose.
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
