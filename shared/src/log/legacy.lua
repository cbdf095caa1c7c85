#!lua flags=no-writes
-- Returns 1 if some process holds a lease without being a member, as those of release 0.1 do.
-- KEYS: the state hash and the members (see epoch.lua).
local is_member = {}
for _, id in ipairs(redis.call('ZRANGE', KEYS[2], 0, -1)) do
  is_member['lease:' .. id] = true
end
local now, fields = redis.call('TIME')[1] * 1000000, redis.call('HGETALL', KEYS[1])
for i = 1, #fields, 2 do
  local expiry = string.match(fields[i + 1], '^(%d+) %d+$')
  if expiry and tonumber(expiry) > now and not is_member[fields[i]] then return 1 end
end
return 0
