-- Admits a visitor, or gives a newcomer a ticket. It runs after prelude.lua.
-- KEYS: 4 the address's tickets, by number; 5 the user's ticket or pass, a hash.
-- Returns a verdict, an id, the line, and a number: the ticket's, or the wait at a closed door.

local address, user, has_user = KEYS[4], KEYS[5], request.user ~= '0'
local line = get('line')
if not line then return { 'missing', '0', 0, 0 } end
open_if_due()

local function expiry_of(id)
  return tonumber(redis.call('ZSCORE', inside, id)) or 0
end

local function remember_user(number)
  if has_user then
    redis.call('HSET', user, 'id', request.id, 'line', line, 'number', number)
    redis.call('PEXPIRE', user, number >= 0 and request.holder_ms or request.admitted_ms)
  end
end

local function readmit(id)
  redis.call('ZADD', inside, now + request.pass_ms, id)
  return { 'admitted', id, line, 0 }
end

-- How long until there is a token and a seat: 0 if there are, and 1 if nobody can tell.
local function wait_at_door()
  local lacking = 1 + request.kept_tokens - tokens()
  if lacking > 1e-6 then return math.ceil(lacking * request.interval_ms) end
  return count_inside() + request.kept_seats >= request.seats and 1 or 0
end

local function admit()
  redis.call('HSET', room, 'full_at', now + refill_time() + request.interval_ms)
  redis.call('HINCRBY', room, 'admitted', 1)
  remember_user(-1)
  return readmit(request.id)
end

if has_user then
  local id, its_line, number = unpack(redis.call('HMGET', user, 'id', 'line', 'number'))
  if id and expiry_of(id) > now then return readmit(id) end
  number = tonumber(its_line) == line and tonumber(number) or -1
  if not request.place and number >= 0 and number ~= request.expired_number then return { 'ticket', id, line, number } end
end

if request.place then
  if redis.call('ZSCORE', used, request.id) then
    local is_recent = expiry_of(request.id) - request.pass_ms > now - request.just_used_ms
    return { is_recent and 'just_used' or 'used', '0', line, 0 }
  end
  local wait = wait_at_door()
  if wait > 0 then return { 'door_closed', '0', line, wait } end
  redis.call('ZADD', used, request.place, request.id)
  redis.call('HINCRBY', room, 'redeemed', 1)
  return admit()
end

local issued = get('issued')
if request.walk_in_up_to and issued <= request.walk_in_up_to and wait_at_door() == 0 then return admit() end
if issued >= request.max_issued then return { 'full', '0', line, 0 } end
redis.call('ZREMRANGEBYSCORE', address, '-inf', request.waiting_from - 1)
-- Numbers that have not been issued yet are left from an earlier line.
redis.call('ZREMRANGEBYSCORE', address, issued, '+inf')
if redis.call('ZCARD', address) >= request.tickets_per_address then return { 'out_of_tickets', '0', line, 0 } end
redis.call('ZADD', address, issued, issued)
redis.call('PEXPIRE', address, request.holder_ms)
redis.call('HINCRBY', room, 'issued', 1)
remember_user(issued)
return { 'ticket', request.id, line, issued }
