-- Appends records. With none, it only reports how far the log is acknowledged. It runs after epoch.lua.
-- ARGV: 2 the approximate length to trim the stream to, 3 and on the records.
-- Returns the epoch, the head, and the last record that every lease holder has applied.
-- A retry appends the records again, which is harmless.
for i = 3, #ARGV do
  head = head + 1
  redis.call('XADD', stream, 'MAXLEN', '~', ARGV[2], epoch .. '-' .. digits(head), 'record', ARGV[i])
end
if #ARGV > 2 then
  redis.call('HSET', state, 'head', digits(head))
end
return { epoch, head, (acknowledged()) }
