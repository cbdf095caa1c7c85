#!lua flags=no-writes
-- Returns for each node how many ms ago it was heard, its report and its history. KEYS are those of publish.lua.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local heard, members = redis.call('ZRANGE', KEYS[1], 0, -1, 'WITHSCORES'), {}
for at = 1, #heard, 2 do
  members[#members + 1] = {
    math.max(now - heard[at + 1], 0),
    redis.call('HGET', KEYS[2], heard[at]) or '',
    redis.call('HGET', KEYS[3], heard[at]) or '',
  }
end
return members
