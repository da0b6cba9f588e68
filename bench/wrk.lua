-- Sends the body in the first file, and counts the replies that differ from the one in the second.
local threads = {}

local function read(path)
  return assert(io.open(path, "rb")):read("*a")
end

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  wrk.method, wrk.body, expected, wrong = "POST", read(args[1]), read(args[2]), 0
end

function response(status, _, body)
  if status ~= 200 or body ~= expected then wrong = wrong + 1 end
end

function done(summary)
  local errors = summary.errors
  local bad = threads[1]:get("wrong") + errors.connect + errors.read + errors.write + errors.timeout
  print(string.format("%d %d", summary.requests, bad))
end
