#!lua flags=allow-oom
-- Reads a batch from a sale's stream: first messages that another worker left unacknowledged, then new ones.
-- KEYS: the stream. ARGV: the batch size, the idle milliseconds after which a message may be claimed.
-- Returns a flat list: entry id, message, entry id, message...
-- All workers use one consumer name. Claiming depends only on idle time, and this way restarts do not pile up
-- consumers.

if redis.call('XLEN', KEYS[1]) == 0 then return {} end
-- Fails harmlessly if the consumer group exists.
redis.pcall('XGROUP', 'CREATE', KEYS[1], 'writers', '0')

local batch = {}
local function add(entries)
  for _, entry in ipairs(entries) do
    if entry then
      local fields = entry[2]
      batch[#batch + 1] = entry[1]
      -- An entry of any other shape is passed on as text, and becomes a dead letter.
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
