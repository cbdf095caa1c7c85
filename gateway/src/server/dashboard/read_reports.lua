#!lua flags=no-writes
-- Returns, for each node, the age of its report in ms, the report and the history. KEYS are those of publish.lua.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local last_seen, nodes = redis.call('ZRANGE', KEYS[1], 0, -1, 'WITHSCORES'), {}
for at = 1, #last_seen, 2 do
  nodes[#nodes + 1] = {
    math.max(now - last_seen[at + 1], 0),
    redis.call('HGET', KEYS[2], last_seen[at]) or '',
    redis.call('HGET', KEYS[3], last_seen[at]) or '',
  }
end
return nodes
