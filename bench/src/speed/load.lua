-- The script that wrk runs: it asks for numbered paths, checks every response, and prints one line of JSON.
-- Arguments: method, path prefix, first key, number of keys, order (or the step between ranges), seed,
-- responses to stop after (0 for no limit),
-- status (with a + if only the start of the body is known), file of the expected body, file of the request's body, then header lines.

local threads = {}

function setup(thread)
  table.insert(threads, thread)
end

local next_request, left, expected_status, expected_body, is_start
wrong = 0

function init(args)
  local method, prefix, first, keys, order = args[1], args[2], tonumber(args[3]), tonumber(args[4]), args[5]
  math.randomseed(tonumber(args[6]))
  left, expected_status = tonumber(args[7]), tonumber(args[8]:match("%d+"))
  is_start = args[8]:sub(-1) == "+"
  expected_body = assert(io.open(args[9], "rb")):read("*a")

  local turn, span = -1, math.log(keys + 1)
  local next_key = ({
    walk = function()
      turn = turn + 1
      return turn % keys
    end,
    -- A rank that is uniform in its logarithm has a probability of about 1/rank.
    zipf = function()
      return math.floor(math.exp(math.random() * span)) - 1
    end,
  })[tonumber(order) and "walk" or order]

  local before, request_body = method .. " " .. prefix, assert(io.open(args[10], "rb")):read("*a")
  local after = " HTTP/1.1\r\n" .. table.concat(args, "\r\n", 11) .. "\r\n\r\n" .. request_body
  next_request = function()
    return before .. (first + next_key()) .. after
  end
  if tonumber(order) then
    local step, rest = tonumber(order), after:sub(#" HTTP/1.1" + 1)
    next_request = function()
      local from = (first + next_key()) * step
      return string.format("%s HTTP/1.1\r\nRange: bytes=%d-%d", before, from, from + #expected_body - 1) .. rest
    end
  end
end

function request()
  return next_request()
end

function response(status, _, body)
  if status ~= expected_status or (is_start and body:sub(1, #expected_body) or body) ~= expected_body then
    wrong = wrong + 1
  end
  left = left - 1
  if left == 0 then
    -- wrk itself would run for its whole duration.
    io.stderr:write(wrong, " wrong responses, the last status being ", status, "\n")
    os.exit(wrong == 0 and 0 or 1)
  end
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.timeout
  for _, thread in ipairs(threads) do
    failed = failed + thread:get("wrong")
  end
  print(string.format('{"requests":%d,"failed":%d,"micros":%d,"p99_micros":%d}',
    summary.requests, failed, summary.duration, latency:percentile(99)))
end
