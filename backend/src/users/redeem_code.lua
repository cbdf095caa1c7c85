-- Returns 1 and deletes the code if the guess is right. Too many wrong guesses delete it too.
-- KEYS: the code, its wrong tries. ARGV: the guess, the most wrong tries, the code's lifetime.
local code = redis.call('GET', KEYS[1])
if not code then
  return 0
end
-- Count before comparing. If Redis is out of memory the script then fails here, and allows no uncounted guess.
local tries = redis.call('INCR', KEYS[2])
redis.call('EXPIRE', KEYS[2], ARGV[3])
if code == ARGV[1] or tries >= tonumber(ARGV[2]) then
  redis.call('DEL', KEYS[1], KEYS[2])
end
return code == ARGV[1] and 1 or 0
