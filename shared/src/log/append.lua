-- Appends records. With none, it only reports how far the log is acknowledged. It runs after epoch.lua.
-- ARGV: 3 the approximate length to trim the stream to, 4 and on the records.
-- Returns the epoch, the head, the last record that every lease holder has applied, and the time.
-- A retry appends the records again, which is harmless.
for i = 4, #ARGV do
  head = head + 1
  redis.call('XADD', stream, 'MAXLEN', '~', ARGV[3], epoch .. '-' .. digits(head), 'record', ARGV[i])
end
if #ARGV > 3 then
  redis.call('HSET', state, 'head', digits(head))
  register()
end
return { epoch, head, (acknowledged()), now }
