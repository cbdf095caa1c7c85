-- Grants or renews a node's lease. It runs after epoch.lua.
-- ARGV: 2 the lease's field, 3 whether the node wants a lease (1 or 0), 4 and 5 the epoch and seq that it has applied.
-- Returns the epoch, the head and the number of leases.
if ARGV[3] == '1' then
  -- A node does not use a new lease until it has applied the head, so the head can be recorded for it. But while its
  -- previous lease is still running it may be serving from further back, so then record what it has really applied.
  local seq = head
  local expiry, applied = string.match(redis.call('HGET', state, ARGV[2]) or '', '^(%d+) (%d+)$')
  if expiry and tonumber(expiry) > now then
    seq = math.max(tonumber(applied), ARGV[4] == epoch and tonumber(ARGV[5]) or 0)
  end
  redis.call('HSET', state, ARGV[2], digits(now + lease) .. ' ' .. digits(seq))
end
local _, nodes = acknowledged()
return { epoch, head, nodes }
