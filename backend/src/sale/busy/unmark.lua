-- Removes a sale's mark, unless it has changed. KEYS: the hash of busy sales. ARGV: the voucher, the mark.

if redis.call('HGET', KEYS[1], ARGV[1]) == ARGV[2] then redis.call('HDEL', KEYS[1], ARGV[1]) end
