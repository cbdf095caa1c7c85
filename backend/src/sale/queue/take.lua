#!lua flags=allow-oom
-- Takes a batch from a sale's stream: first what another writer left, then new messages.
-- KEYS: the stream. ARGV: the batch size, milliseconds after which a message counts as left.
-- Returns entry id, message, entry id, message...
-- All writers share one consumer name. Claiming goes by idle time, and restarts leave no names behind.

if redis.call('XLEN', KEYS[1]) == 0 then return {} end
redis.pcall('XGROUP', 'CREATE', KEYS[1], 'writers', '0')

local batch = {}
local function add(entries)
  for _, entry in ipairs(entries) do
    if entry then
      local fields = entry[2]
      batch[#batch + 1] = entry[1]
      batch[#batch + 1] = (#fields == 2 and fields[1] == 'order') and fields[2] or table.concat(fields, ' ')
    end
  end
end

add(redis.call('XAUTOCLAIM', KEYS[1], 'writers', 'writer', ARGV[2], '0', 'COUNT', ARGV[1])[2])
local room = ARGV[1] - #batch / 2
if room > 0 then
  local new = redis.call('XREADGROUP', 'GROUP', 'writers', 'writer', 'COUNT', room, 'STREAMS', KEYS[1], '>')
  if new then add(new[1][2]) end
end
return batch
