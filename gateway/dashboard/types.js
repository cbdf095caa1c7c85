// The types of the admin API's responses.

/**
 * @typedef {{total: number, rate: number}} Counter
 * @typedef {"memory" | "disk" | "redis" | "bloom" | "collapsed" | "origin" | "fixed" | "file" | "limited" | "refused" | "error"} Source
 * @typedef {(number | null)[]} Column
 */

/**
 * @typedef {object} Traffic
 * @property {Counter} requests
 * @property {Record<Source, Counter>} sources
 * @property {Counter} server_errors
 * @property {Counter} bytes
 * @property {number | null} hit_ratio
 * @property {number | null} p50
 * @property {number | null} p99
 */

/**
 * @typedef {object} History
 * @property {number} end_ms
 * @property {number} step_ms
 * @property {Record<Source, number[]>} sources
 * @property {number[]} server_errors
 * @property {Column} hit_ratio
 * @property {Column} p50
 * @property {Column} p99
 */

/**
 * @typedef {object} FleetNode
 * @property {string} id
 * @property {string} name
 * @property {string} version
 * @property {number} uptime_seconds
 * @property {"leased" | "unleased" | "silent" | "alone"} state
 * @property {number} behind
 * @property {Counter} requests
 */

/**
 * @typedef {object} Upstream
 * @property {number} in_flight
 * @property {number} max_in_flight
 * @property {number} queued
 * @property {number} refused
 * @property {Record<string, {down_on: number, found: "down" | "stalled" | null, backup: boolean, failures: number}>} servers
 */

/**
 * @typedef {object} Database
 * @property {string | null} leader
 * @property {number} failing_on
 * @property {number} lag_seconds
 * @property {number} rows
 * @property {number} table_purges
 * @property {number} syncs
 * @property {number} failed_syncs
 */

/**
 * @typedef {object} Room
 * @property {string} name
 * @property {"not_open" | "open" | "paused" | "closed" | "sold_out"} state
 * @property {string} rate
 * @property {number | null} active
 * @property {number} waiting
 * @property {number} inside
 * @property {number} admitted
 * @property {number | null} wait_seconds
 * @property {boolean} whole_fleet
 */

/**
 * @typedef {object} UpstreamStats
 * @property {string} upstream
 * @property {{hits: Counter, misses: Counter, entries: number, lacks_rates: boolean} | null} cache
 * @property {{label: string, value: unknown}[]} figures
 * @property {{title: string, columns: string[], rows: unknown[][]}[]} tables
 */

/** @typedef {{key: string, requests: number, hits: number, micros: number, reason: string | null}} SampledUrl */

/**
 * @typedef {object} Stats
 * @property {string} node
 * @property {string | null} scope
 * @property {number} window_seconds
 * @property {{severity: "critical" | "warning" | "advice", text: string, nodes: string[]}[]} warnings
 * @property {Traffic} traffic
 * @property {History} history
 * @property {Record<string, Traffic>} routes
 * @property {boolean} is_checking
 * @property {SampledUrl[]} hot_keys
 * @property {SampledUrl[]} costly_urls
 * @property {{bytes: number, capacity: number, files: number, evictions: number, loading_on: number, failing_on: number} | null} disk
 * @property {Record<string, number>} certificates
 * @property {Record<string, {responses: Counter, routes: Record<string, number>}>} not_stored
 * @property {{bytes: number, capacity: number, entries: number, evictions: Counter}} memory
 * @property {{acknowledged: number, failed: number, p50: number | null}} purges
 * @property {Record<string, {open_on: number, ids: number, bytes: number, age_seconds: number | null, refusals: number}>} guards
 * @property {Record<string, Upstream>} upstreams
 * @property {Record<string, Database>} databases
 * @property {Room[]} rooms
 * @property {UpstreamStats[]} offers
 * @property {FleetNode[]} nodes
 */

/**
 * @typedef {object} StoredEntry
 * @property {string} tier
 * @property {string} state
 * @property {number} status
 * @property {number} bytes
 * @property {number} age
 * @property {number} ttl
 * @property {string[]} groups
 * @property {string[]} vary
 */

/** @typedef {StoredEntry & {selected_by: string[]}} Variant */

/**
 * @typedef {object} Explanation
 * @property {string} route
 * @property {string | null} upstream
 * @property {string | null} key
 * @property {string | null} reason
 * @property {string} advice
 * @property {Variant[]} variants
 * @property {string[]} tiers
 * @property {StoredEntry[]} entries
 * @property {{name: string, id: string, verdict: "refused" | "passes" | "open"} | null} guard
 */

export {};
