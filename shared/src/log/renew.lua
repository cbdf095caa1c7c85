-- Renews the lease ARGV[2], if ARGV[3] is 1, for a node that has applied epoch ARGV[4] up to record ARGV[5].
if ARGV[3] == '1' then
  -- The node uses this lease only from the head on, but an earlier one that still runs promises less.
  local seq = head
  local expiry, applied = string.match(redis.call('HGET', state, ARGV[2]) or '', '^(%d+) (%d+)$')
  if expiry and tonumber(expiry) > now then
    seq = math.max(tonumber(applied), ARGV[4] == epoch and tonumber(ARGV[5]) or 0)
  end
  redis.call('HSET', state, ARGV[2], digits(now + lease) .. ' ' .. digits(seq))
end
local _, nodes = acknowledged()
return { epoch, head, nodes }
