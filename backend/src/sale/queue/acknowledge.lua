-- Acknowledges and deletes messages that the database or RabbitMQ has stored. KEYS: the stream. ARGV: entry ids.

redis.call('XACK', KEYS[1], 'writers', unpack(ARGV))
redis.call('XDEL', KEYS[1], unpack(ARGV))
