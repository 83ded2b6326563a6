-- What the operations on a run share.
-- Invariant: a leased run is on the agenda at its lease's end, and has no expiry.

local function position(id, run)
  return string.format('%013d', run.created) .. id
end

local function index(p, id, run, status)
  local name = status .. ':' .. run.reactor
  call('ZADD', p .. 'index:' .. name, '0', position(id, run))
  register(p .. 'indexes', name)
end

local function unindex(p, id, run, status)
  call('ZREM', p .. 'index:' .. status .. ':' .. run.reactor, position(id, run))
end

-- All that is needed to clean the indexes once Redis has dropped the run itself.
local function expiry_entry(id, run)
  if run.attention then
    return cmsgpack.pack(position(id, run), run.reactor, run.status, 'attention')
  end
  return cmsgpack.pack(position(id, run), run.reactor, run.status)
end

-- `field` is 'labels' or 'marks'.
local function relabel(p, id, run, field, labels)
  local at = position(id, run)
  for _, label in ipairs(run[field] or {}) do call('ZREM', p .. 'label:' .. label, at) end
  for _, label in ipairs(labels) do call('ZADD', p .. 'label:' .. label, '0', at) end
  run[field] = labels[1] and labels
end

local function unlabelling_entry(id, run)
  return cmsgpack.pack(position(id, run), run.labels)
end

-- The queue of a run that is in a lane.
local function lane_queue(run)
  local at = string.find(run.queue, '\31', 1, true)
  return at and string.sub(run.queue, 1, at - 1)
end

local function help_key(p, run)
  return p .. 'help:' .. (lane_queue(run) or run.queue)
end

local function unschedule(p, id, run)
  call('ZREM', p .. 'agenda:' .. run.queue, id)
  local queue = lane_queue(run)
  if queue and call('EXISTS', p .. 'agenda:' .. run.queue) == 0 then
    call('ZREM', p .. 'lanes:' .. queue, run.queue)
    call('ZREM', p .. 'turns:' .. queue, run.queue)
  end
end

local function delete_run(p, id, run)
  if run.labels then
    call('ZREM', p .. 'unlabelling', unlabelling_entry(id, run))
    relabel(p, id, run, 'labels', {})
  end
  if run.marks then relabel(p, id, run, 'marks', {}) end
  unindex(p, id, run, run.status)
  if run.attention then unindex(p, id, run, 'attention') end
  if run.expires then call('ZREM', p .. 'expiring', expiry_entry(id, run)) end
  for name in pairs(run.boards or {}) do
    call('SREM', help_key(p, run), cmsgpack.pack(id, name))
  end
  unschedule(p, id, run)
  call('UNLINK', p .. 'run:' .. id)
end

-- A run's summary is one packed field. Its token and seq are beside it, for the hot path.
local function load_run(p, id)
  local data = call('HGET', p .. 'run:' .. id, 'run')
  local run = data and cmsgpack.unpack(data)
  if data and type(run) ~= 'table' then error('the summary of the run is unreadable') end
  -- Redis keeps a key a moment longer than `now` says, and the indexes go by `now`.
  if run and run.expires and run.expires <= now then return delete_run(p, id, run) end
  return run
end

local function save_run(p, id, run, ...)
  call('HSET', p .. 'run:' .. id, 'run', cmsgpack.pack(run), ...)
end

local function tell_watchers(id, run)
  if not run.watchers then return end
  for address in pairs(run.watchers) do hint(address, 'run ' .. id) end
  run.watchers = nil
end

local function set_status(p, id, run, status)
  tell_watchers(id, run)
  if status == run.status then return end
  if run.marks then relabel(p, id, run, 'marks', {}) end
  if run.expires then call('ZREM', p .. 'expiring', expiry_entry(id, run)) end
  if run.status then unindex(p, id, run, run.status) end
  index(p, id, run, status)
  run.status = status
  if run.expires then call('ZADD', p .. 'expiring', run.expires, expiry_entry(id, run)) end
end

local function schedule(p, id, run, due)
  call('ZADD', p .. 'agenda:' .. run.queue, numeral(due), id)
  local queue = lane_queue(run)
  if not queue then return register(p .. 'queues', run.queue) end
  call('ZADD', p .. 'lanes:' .. queue, 'LT', numeral(due), run.queue)
  register(p .. 'laned', queue)
end

local function call_workers(p, run, due)
  hint('work', string.format('%d %s ', due, string.match(p, '{(.*)}')) .. run.queue)
end

-- Saves a run that has no lease, and starts its retention if it has one.
local function shelve(p, id, run, ...)
  if run.kept or run.retention == NEVER then return save_run(p, id, run, ...) end
  if run.retention <= 0 then return delete_run(p, id, run) end
  run.expires = now + run.retention
  save_run(p, id, run, ...)
  call('ZADD', p .. 'expiring', numeral(run.expires), expiry_entry(id, run))
  if run.labels then
    call('ZADD', p .. 'unlabelling', numeral(run.expires), unlabelling_entry(id, run))
  end
  call('PEXPIREAT', p .. 'run:' .. id, numeral(run.expires))
end

local function persist(p, id, run)
  if not run.expires then return end
  run.expires = nil
  call('PERSIST', p .. 'run:' .. id)
  if run.labels then call('ZREM', p .. 'unlabelling', unlabelling_entry(id, run)) end
  call('ZREM', p .. 'expiring', expiry_entry(id, run))
end

local function make_due(p, id, run)
  persist(p, id, run)
  run.retention = NEVER
  schedule(p, id, run, now)
  call_workers(p, run, now)
end

-- Gives the lease to `token` if nobody else has it. A token that has let go does not get it back.
local function acquire(p, id, run, token, ttl)
  if run.token == token then
    if run.ends == 0 then return false end
    run.ends = math.max(run.ends, now + ttl)
    save_run(p, id, run)
  else
    if run.ends > now then return false end
    persist(p, id, run)
    run.stale = run.ends > 0
    run.released = not run.stale and run.token or nil
    run.token, run.ends, run.nudged = token, now + ttl, nil
    run.epoch = math.max(run.epoch + 1, now)
    save_run(p, id, run, 'token', token, 'seq', '0')
  end
  schedule(p, id, run, run.ends)
  return true
end

local function is_as_expected(run, seen)
  if not seen then return true end
  return run.created == seen[1] and run.updated == seen[2] and run.epoch == seen[3]
    and run.status == seen[4]
end

local function inbox_length(p, id)
  return tonumber(call('HGET', p .. 'run:' .. id, '#inbox')) or 0
end

local function deliver(p, id, message)
  local length = inbox_length(p, id)
  call('HSET', p .. 'run:' .. id, length .. '#inbox', message, '#inbox', length + 1)
end

local function read_log(key, run, name, first)
  local fields, chunks = {}, {}
  if name == 'inbox' then first = math.max(first, run.condensed or 0) end
  for n = first, (tonumber(call('HGET', key, '#' .. name)) or 0) - 1 do
    fields[#fields + 1] = numeral(n) .. '#' .. name
  end
  if #fields > 0 then
    for n, data in ipairs(in_slices('HMGET', key, fields)) do chunks[n] = blob(data or '') end
  end
  return chunks
end

local function summary(p, id, run)
  local live = run.ends > now
  return {
    id = id, format = run.format, reactor = run.reactor, queue = run.queue, status = run.status,
    created = run.created, updated = run.updated, epoch = run.epoch,
    owner = live and run.token or '', ['until'] = live and run.ends or 0,
    stale = (live and run.stale or false) or (not live and run.ends > 0),
    due = tonumber(call('ZSCORE', p .. 'agenda:' .. run.queue, id)) or NEVER,
    mail = inbox_length(p, id), heard = run.heard or 0,
    attention = run.attention or false, note = run.note or '',
    follows = (live and run.released) or (run.ends <= 0 and run.token) or '',
  }
end
