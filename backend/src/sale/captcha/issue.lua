-- Stores a new captcha's answer. It runs after admission/prelude.lua, which takes the first two KEYS and ARGV.
-- KEYS: 3 the answer. ARGV: 3 the answer, 4 its lifetime in seconds.

if open ~= '1' then return { 'closed', 0 } end
local limited = too_many()
if limited then return limited end
-- Otherwise it could be solved at leisure, and used in the first moment.
if now < tonumber(begins) then return count_attempt('not_started') end
redis.call('SET', KEYS[3], ARGV[3], 'EX', ARGV[4])
return count_attempt('accepted')
