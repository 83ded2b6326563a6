-- What the operations on a run share.
-- Invariant: a leased run is on the agenda at its lease's end, and has no expiry.

-- A run's summary is one packed field. Its token and seq are beside it, for the hot path.
local function load_run(p, id)
  local data = call('HGET', p .. 'run:' .. id, 'run')
  return data and cmsgpack.unpack(data)
end

local function save_run(p, id, run, ...)
  call('HSET', p .. 'run:' .. id, 'run', cmsgpack.pack(run), ...)
end

local function position(id, run)
  return string.format('%013d', run.created) .. id
end

local function index(p, id, run, status)
  local name = status .. ':' .. run.reactor
  call('ZADD', p .. 'index:' .. name, 0, position(id, run))
  call('SADD', p .. 'indexes', name)
end

local function unindex(p, id, run, status)
  call('ZREM', p .. 'index:' .. status .. ':' .. run.reactor, position(id, run))
end

local function set_status(p, id, run, status)
  if status == run.status then return end
  if run.status then unindex(p, id, run, run.status) end
  index(p, id, run, status)
  run.status = status
end

local function tell_watchers(id, run)
  for address in pairs(run.watchers or {}) do hint(address, 'run ' .. id) end
  run.watchers = nil
end

local function schedule(p, id, run, due)
  call('ZADD', p .. 'agenda:' .. run.queue, due, id)
  call('SADD', p .. 'queues', run.queue)
end

local function call_workers(p, run, due)
  hint('work', string.format('%d %s %s', due, string.match(p, '{(.*)}'), run.queue))
end

local function expiry_entry(id, run)
  return run.status .. ':' .. run.reactor .. '\n' .. position(id, run)
end

local function expire(p, id, run)
  if run.kept or run.retention == NEVER then return end
  run.expiring = true
  call('PEXPIRE', p .. 'run:' .. id, run.retention)
  call('ZADD', p .. 'expiring', now + run.retention, expiry_entry(id, run))
end

local function persist(p, id, run)
  if not run.expiring then return end
  run.expiring = nil
  call('PERSIST', p .. 'run:' .. id)
  call('ZREM', p .. 'expiring', expiry_entry(id, run))
end

local function make_due(p, id, run)
  persist(p, id, run)
  run.retention = NEVER
  schedule(p, id, run, now)
  call_workers(p, run, now)
end

local function forget_expired(p, limit)
  local entries = call('ZRANGEBYSCORE', p .. 'expiring', '-inf', now, 'LIMIT', 0, limit)
  for _, entry in ipairs(entries) do
    local name, at = string.match(entry, '^([^\n]*)\n(.*)$')
    call('ZREM', p .. 'index:' .. name, at)
    call('ZREM', p .. 'expiring', entry)
  end
  return #entries == limit
end

-- Gives the lease to `token` if nobody has it. A token that has let go never gets it back.
local function acquire(p, id, run, token, ttl)
  if run.token == token then return run.ends > 0 end
  if run.ends > now then return false end
  persist(p, id, run)
  run.stale = run.ends > 0
  run.released = not run.stale and run.token or nil
  run.token, run.ends, run.nudged = token, now + ttl, nil
  run.epoch = math.max(run.epoch + 1, now)
  schedule(p, id, run, run.ends)
  save_run(p, id, run, 'token', token, 'seq', 0)
  return true
end

local function inbox_length(p, id)
  return tonumber(call('HGET', p .. 'run:' .. id, '#inbox')) or 0
end

local function deliver(p, id, message)
  local length = inbox_length(p, id)
  call('HSET', p .. 'run:' .. id, length .. '#inbox', message, '#inbox', length + 1)
end

local function read_log(key, name, first)
  local fields, chunks = {}, {}
  for n = first, (tonumber(call('HGET', key, '#' .. name)) or 0) - 1 do
    fields[#fields + 1] = n .. '#' .. name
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
  }
end
