-- Commit: write chunks under a lease, and perhaps create the run first or let go afterwards.
-- Invariant: only the current token writes, and each of its `seq` is applied once, in order.

local function write_chunks(key, op, fields)
  for _, chunk in ipairs(op.chunks) do
    local n = #fields
    fields[n + 1], fields[n + 2] = numeral(chunk[2]) .. '#' .. chunk[1], ARGV[chunk[3]]
    fields[n + 3], fields[n + 4] = '#' .. chunk[1], numeral(chunk[2] + 1)
  end
  if #fields > 0 then in_slices('HSET', key, fields) end
end

local function raise_format(run, op)
  if op.format then run.format = math.max(run.format, op.format) end
end

-- These are as in activity.py.
local PERIOD, KEPT = 300000, 25 * 3600000

-- A chart must never cost a run its commit, so an error here is ignored.
local function count_one(p, column)
  local key = p .. 'activity'
  if redis.pcall('HINCRBY', key, column .. numeral(now - now % PERIOD), '1') ~= 1 then return end
  for _, field in ipairs(call('HKEYS', key)) do
    if (tonumber(string.sub(field, 2)) or 0) < now - KEPT then call('HDEL', key, field) end
  end
  call('PEXPIRE', key, KEPT)
end

local function count_status(p, run, status)
  local waited = not run.status or run.status == '' or run.status == 'pending'
  if waited and status ~= 'pending' and status ~= 'cancelled' then count_one(p, 's') end
  if status == 'completed' and run.status ~= status then
    count_one(p, 'c')
  elseif status == 'failed' and not run.failed then
    run.failed = true
    count_one(p, 'f')
  end
end

local function let_go(p, id, run, release, mail)
  local unread = mail > release.heard
  if unread and not release.force then
    save_run(p, id, run)
    return MAIL
  end
  tell_watchers(id, run)
  if release.discard then
    delete_run(p, id, run)
    return OK
  end
  if release.attention then
    index(p, id, run, 'attention')
  elseif run.attention then
    unindex(p, id, run, 'attention')
  end
  if release.marks then relabel(p, id, run, 'marks', release.marks) end
  run.ends, run.heard, run.attention, run.note = 0, release.heard, release.attention, release.note
  local due = release.due
  if (unread or (run.nudged and run.nudged[run.status])) and not release.note then due = now end
  run.retention = due == NEVER and release.retention or NEVER
  if due == NEVER then
    unschedule(p, id, run)
  else
    due = math.max(due, now)
    schedule(p, id, run, due)
    call_workers(p, run, due)
  end
  shelve(p, id, run, 'token', '')
  return OK
end

local function helper_commit(p, id, op)
  local run = load_run(p, id)
  local helper = run and run.helpers and run.helpers[op.token]
  if not helper then
    local repeated = run and op.release and not (run.revoked and run.revoked[op.token])
    return repeated and OK or LOST
  end
  if op.seq > helper.seq + 1 then return LOST end
  if op.seq > helper.seq then
    helper.seq = op.seq
    raise_format(run, op)
    write_chunks(p .. 'run:' .. id, op, {})
    if op.mail then deliver(p, id, ARGV[op.mail]) end
  end
  if op.release then run.helpers[op.token] = nil end
  if run.ends > 0 then
    if op.mail then hint(address_of(run.token), 'mail ' .. id) end
    if op.release then hint(address_of(run.token), 'wake ' .. id .. '\n' .. helper.board) end
  elseif op.mail then
    make_due(p, id, run)
  end
  save_run(p, id, run)
  return (op.release or run.boards[helper.board].open) and OK or CLOSED
end

local function create(p, id, op)
  if not op.opening then return (op.release and op.release.discard) and OK or LOST end
  if op.seq ~= 1 then return LOST end
  local opening = op.opening
  if opening.deadline and now >= opening.deadline then return LOST end
  local run = {
    format = opening.format, reactor = opening.reactor, queue = opening.queue,
    kept = opening.kept or nil, born = op.token, token = op.token, ends = now + opening.ttl,
    created = now, updated = now, epoch = now, retention = NEVER,
  }
  raise_format(run, op)
  if op.status then count_status(p, run, op.status) end
  set_status(p, id, run, op.status or '')
  if op.labels then relabel(p, id, run, 'labels', op.labels) end
  if op.release then
    write_chunks(p .. 'run:' .. id, op, {'seq', '1'})
    return let_go(p, id, run, op.release, 0)
  end
  schedule(p, id, run, run.ends)
  write_chunks(p .. 'run:' .. id, op, {'token', op.token, 'seq', '1', 'run', cmsgpack.pack(run)})
  return OK
end

-- Either the token is stale, or the reply to its release was lost and the run has moved on since.
local function without_lease(run, op, seq)
  if op.opening and run.born ~= op.token then return EXISTS end
  local applied = run.released == op.token or (run.token == op.token and op.seq <= seq)
  return (op.release and (applied or op.opening)) and OK or LOST
end

function ops.commit(p, op)
  local id = op.key
  if op.board then return helper_commit(p, id, op) end
  local key = p .. 'run:' .. id
  local plain = not (op.status or op.release or op.opening or op.format or op.labels or op.epoch)
  local found = plain and call('HMGET', key, 'token', 'seq')
    or call('HMGET', key, 'token', 'seq', 'run', '#inbox')
  local seq = tonumber(found[2])
  if found[1] ~= op.token then
    local run = found[1] and load_run(p, id)
    if run and op.opening and op.opening.replaces == run.token and run.ends == 0 and op.seq == 1 then
      tell_watchers(id, run)
      run = delete_run(p, id, run)
    end
    return run and without_lease(run, op, seq) or create(p, id, op)
  end
  local run = not plain and cmsgpack.unpack(found[3])
  if op.opening and run.born ~= op.token then return EXISTS end
  if op.seq > seq + 1 or (op.epoch and op.epoch ~= run.epoch) then return LOST end
  if op.seq > seq then
    write_chunks(key, op, {'seq', numeral(op.seq)})
    raise_format(run, op)
    if op.status then
      run.updated = now
      count_status(p, run, op.status)
      set_status(p, id, run, op.status)
    end
    if op.labels then relabel(p, id, run, 'labels', op.labels) end
    if not (plain or op.release) then save_run(p, id, run) end
  end
  if op.release and op.seq >= seq then
    return let_go(p, id, run, op.release, tonumber(found[4]) or 0)
  end
  return OK
end
