-- Renews a member's registration, stores its report, and grants or renews its lease. It runs after epoch.lua.
-- KEYS: 4 a hash of the members' reports.
-- ARGV: 3 the speed of its link (`fast`, `unsure` or `slow`; empty if it wants no lease), 4 and 5 the epoch and seq that
-- it has applied, 6 its report or '', 7 the version of the roster that it has.
-- Returns the fields of `Renewal` in stream.rs.
local reports, speed, report = KEYS[4], ARGV[3], ARGV[6]

register()
if report ~= '' and redis.call('HGET', reports, member) ~= report then
  redis.call('HSET', reports, member, report)
  redis.call('HINCRBY', state, 'roster', 1)
end
for _, gone in ipairs(redis.call('ZRANGE', members, '-inf', digits(now), 'BYSCORE')) do
  redis.call('ZREM', members, gone)
  redis.call('HDEL', reports, gone)
  redis.call('HINCRBY', state, 'roster', 1)
end

local field = 'lease:' .. member
local held, fast_until, previous, changes = unpack(redis.call('HMGET', state, field, 'fast_until', 'previous', 'roster'))
-- Every purge waits for the slowest lease holder, so a slow node gets no lease. But if no node is fast, then it is Redis
-- that is slow, and all keep theirs.
local is_granted = speed ~= '' and (speed ~= 'slow' or tonumber(fast_until or 0) < now)
if is_granted then
  -- A node does not use a new lease until it has applied the head, so the head can be recorded for it. But while its
  -- previous lease is still running it may be serving from further back, so then record what it has really applied.
  local seq = head
  local expiry, applied = string.match(held or '', '^(%d+) (%d+)$')
  if expiry and tonumber(expiry) > now then
    seq = math.max(tonumber(applied), ARGV[4] == epoch and tonumber(ARGV[5]) or 0)
  end
  fast_until = speed == 'fast' and digits(now + lease / 2) or fast_until or 0
  redis.call('HSET', state, field, digits(now + lease) .. ' ' .. digits(seq), 'fast_until', fast_until)
end

-- The roster is sent only when it has changed, since every member asks five times a second.
local version, roster = epoch .. '-' .. (changes or 0), {}
if version ~= ARGV[7] then
  for _, id in ipairs(redis.call('ZRANGE', members, 0, -1)) do
    roster[#roster + 1] = id
    roster[#roster + 1] = redis.call('HGET', reports, id) or ''
  end
end
local _, nodes = acknowledged()
return { epoch, head, nodes, now, replid, is_granted and 1 or 0, previous or '', version, roster }
