-- A row is a committed write whose purge has not been acknowledged yet.
CREATE TABLE IF NOT EXISTS levee_outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    purge_json TEXT NOT NULL,
    create_time TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP
);
