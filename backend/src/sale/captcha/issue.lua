-- Remembers the answer to a buyer's captcha. Follows gate.lua.
-- Further KEYS: the answer. Further ARGV: the answer, its lifetime in seconds.

if sale[1] ~= '1' then return { 'closed', 0 } end
local limited = too_many()
if limited then return limited end
redis.call('SET', KEYS[3], ARGV[3], 'EX', ARGV[4])
return counted('accepted')
