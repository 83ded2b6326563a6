-- Take, Renew, Read and Claim: getting and keeping a run, and looking at it.

function ops.take(p, op)
  local run = load_run(p, op.key)
  if not run then
    return nil
  end
  local logs = {}
  local wanted = not op.scheduled or call('ZSCORE', p .. 'agenda:' .. run.queue, op.key)
  wanted = wanted and (run.token == op.token or is_as_expected(run, op.expect))
  if wanted and acquire(p, op.key, run, op.token, op.ttl) then
    for n, name in ipairs(op.logs) do logs[n] = read_log(p .. 'run:' .. op.key, run, name, 0) end
  elseif run.ends > now then
    schedule(p, op.key, run, run.ends)  -- A claim has moved it.
  end
  return {info = summary(p, op.key, run), logs = logs}
end

-- A lease that has lapsed can still be renewed, as long as nobody has taken it.
function ops.renew(p, op)
  local run = load_run(p, op.key)
  if not run then return LOST end
  if op.board then
    local helper = run.helpers and run.helpers[op.token]
    if not helper or helper.seq < op.seq then return LOST end
    helper.ends = now + op.ttl
    save_run(p, op.key, run)
    return run.boards[helper.board].open and OK or CLOSED
  end
  local lease = call('HMGET', p .. 'run:' .. op.key, 'token', 'seq')
  if lease[1] ~= op.token or tonumber(lease[2]) < op.seq then return LOST end
  run.ends = now + op.ttl
  save_run(p, op.key, run)
  schedule(p, op.key, run, run.ends)
  return inbox_length(p, op.key)
end

function ops.read(p, op)
  local run = load_run(p, op.key)
  if not run then return nil end
  if op.watcher and not (run.watchers and run.watchers[op.watcher]) then
    run.watchers = run.watchers or {}
    run.watchers[op.watcher] = true
    save_run(p, op.key, run)
  end
  local logs = {}
  for n, log in ipairs(op.logs) do
    logs[n] = read_log(p .. 'run:' .. op.key, run, log[1], log[2])
  end
  local info = summary(p, op.key, run)
  if op.labels then
    info.labels = {unpack(run.labels or {})}
    for _, mark in ipairs(run.marks or {}) do table.insert(info.labels, mark) end
  end
  return {info = info, logs = logs}
end

local function wants_help(p, id, queue, name)
  local run = load_run(p, id)
  local board = run and (lane_queue(run) or run.queue) == queue and run.boards and run.boards[name]
  return board and board.open and board.next < board.total
end

function ops.claim(p, op)
  local claimed, help = {runs = {}, boards = {}}, p .. 'help:' .. op.queue
  local lanes, turns = p .. 'lanes:' .. op.queue, p .. 'turns:' .. op.queue
  local plain = call('EXISTS', help, lanes, turns) == 0
  if not plain and call('EXISTS', lanes, turns) > 0 then
    claim_in_turn(p, op, claimed)
  else
    if (op.least or 0) <= 0 then hide_due(p, op.queue, op.limit, op.ttl, claimed.runs) end
    claimed.next_due = first_score(p .. 'agenda:' .. op.queue) or NEVER
  end
  for _, entry in ipairs(plain and {} or call('SRANDMEMBER', help, 16)) do
    local id, board = cmsgpack.unpack(entry)
    local readable, wanted = pcall(wants_help, p, id, op.queue, board)
    if readable and wanted then
      table.insert(claimed.boards, {id, board})
    else
      call('SREM', help, entry)
    end
  end
  return claimed
end
