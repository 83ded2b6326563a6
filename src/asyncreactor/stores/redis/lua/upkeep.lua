-- Tidy, Scan, Census and Activity: work on a whole partition, whose cost never grows with its
-- stored runs.

local function existing(p, set, prefix, prune)
  local names = {}
  for _, name in ipairs(call('SMEMBERS', p .. set)) do
    if call('EXISTS', p .. prefix .. name) == 1 then
      names[#names + 1] = name
    elseif prune then
      call('SREM', p .. set, name)
    end
  end
  return names
end

local function forget_expired(p)
  local entries = call('ZRANGEBYSCORE', p .. 'expiring', '-inf', now, 'LIMIT', 0, 500)
  for _, entry in ipairs(entries) do
    local at, reactor, status, attention = cmsgpack.unpack(entry)
    call('ZREM', p .. 'index:' .. status .. ':' .. reactor, at)
    if attention then call('ZREM', p .. 'index:' .. attention .. ':' .. reactor, at) end
  end
  if #entries > 0 then call('ZREMRANGEBYRANK', p .. 'expiring', 0, #entries - 1) end
  return #entries == 500
end

local function tidy_gate(p, name)
  local gate = open_gate(p, name)
  advance(gate)
  return close_gate(gate, true)
end

function ops.tidy(p, op)
  local more, wake = forget_expired(p), {}
  more = forget_labels(p) or more
  local due = call('ZRANGEBYSCORE', p .. 'gates', '-inf', now, 'LIMIT', 0, 100)
  for _, name in ipairs(due) do
    local readable, runs = pcall(tidy_gate, p, name)
    if readable then
      for _, run in ipairs(runs) do wake[#wake + 1] = run end
    else
      call('ZADD', p .. 'gates', now + 60000, name)  -- A damaged gate must not hold up the others.
    end
  end
  registered = {}
  existing(p, 'indexes', 'index:', true)
  for _, queue in ipairs(existing(p, 'queues', 'agenda:', true)) do
    if lane_queue({queue = queue}) then adopt_lane(p, queue) end
  end
  forget_idle_lanes(p)
  return {more = more or #due == 100, wake = wake}
end

function ops.scan(p, op)
  if op.limit < 1 then return {} end
  forget_expired(p)
  local found, seen, wanted = {}, {}, {}
  for _, status in ipairs(op.statuses) do wanted[status] = true end
  for _, name in ipairs(existing(p, 'indexes', 'index:')) do
    local status, reactor = string.match(name, '^([^:]*):(.*)$')
    if wanted[status] and (not op.reactor or reactor == op.reactor) then
      local key = p .. 'index:' .. name
      local page = call('ZREVRANGEBYLEX', key, '(' .. op.before, '[' .. op.since, 'LIMIT', 0, op.limit)
      for _, at in ipairs(page) do
        if not seen[at] then found[#found + 1] = {tonumber(string.sub(at, 1, 13)), at} end
        seen[at] = true
      end
    end
  end
  -- Lua compares text by locale, so this sorts by time alone and leaves ties to the client.
  table.sort(found, function(a, b) return a[1] > b[1] end)
  local positions = {}
  for n, item in ipairs(found) do
    if n > op.limit and item[1] < found[op.limit][1] then break end
    positions[n] = item[2]
  end
  return positions
end

function ops.activity(p, op)
  local columns, fields = {s = 2, c = 3, f = 4}, call('HGETALL', p .. 'activity')
  local rows, by_start = {}, {}
  for n = 1, #fields, 2 do
    local period = tonumber(string.sub(fields[n], 2))
    if period >= op.since then
      local start, column = period - period % op.step, columns[string.sub(fields[n], 1, 1)]
      if not by_start[start] then
        by_start[start] = {start, 0, 0, 0}
        rows[#rows + 1] = by_start[start]
      end
      by_start[start][column] = by_start[start][column] + fields[n + 1]
    end
  end
  table.sort(rows, function(a, b) return a[1] < b[1] end)
  return rows
end

function ops.census(p, op)
  local runs, queues = {}, {}
  forget_expired(p)
  for _, name in ipairs(existing(p, 'indexes', 'index:')) do
    local status, reactor = string.match(name, '^([^:]*):(.*)$')
    runs[#runs + 1] = {reactor, status, call('ZCARD', p .. 'index:' .. name)}
  end
  for _, queue in ipairs(call('SUNION', p .. 'queues', p .. 'laned')) do
    local agenda, due, oldest = p .. 'agenda:' .. queue, count_lanes(p, queue)
    local own = not lane_queue({queue = queue}) and first_score(agenda)
    if own then
      due, oldest = due + call('ZCOUNT', agenda, '-inf', now), math.min(own, oldest or own)
    end
    if oldest then queues[#queues + 1] = {queue, due, oldest} end
  end
  return {runs = runs, queues = queues}
end
