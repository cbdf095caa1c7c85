-- Appends ARGV[3] and on, if any, and trims the log to about ARGV[2] records. Run twice, it purges twice.
for i = 3, #ARGV do
  head = head + 1
  redis.call('XADD', stream, 'MAXLEN', '~', ARGV[2], epoch .. '-' .. digits(head), 'record', ARGV[i])
end
if #ARGV > 2 then
  redis.call('HSET', state, 'head', digits(head))
end
return { epoch, head, (acknowledged()) }
