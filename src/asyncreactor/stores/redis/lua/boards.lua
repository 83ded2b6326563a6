-- Offer, Join, Draw and Close: sharing out the pages of a map.
-- Invariant: each number is drawn once, and only while its board is open.

local function owns(run, token)
  return run and run.token == token and run.ends > 0
end

local function advertise(p, id, run, name)
  local board = run.boards[name]
  local wanted = board.open and board.next < board.total
  call(wanted and 'SADD' or 'SREM', help_key(p, run), cmsgpack.pack(id, name))
  return wanted
end

function ops.offer(p, op)
  local run = load_run(p, op.key)
  if not owns(run, op.token) then return LOST end
  run.boards = run.boards or {}
  local board = run.boards[op.board] or {next = 0, total = op.total, draws = {}}
  run.boards[op.board], board.open = board, true
  if advertise(p, op.key, run, op.board) then call_workers(p, run, now) end
  save_run(p, op.key, run)
  return OK
end

function ops.join(p, op)
  local run = load_run(p, op.key)
  if not (run and run.boards and run.boards[op.board]) then return LOST end
  run.helpers = run.helpers or {}
  if not run.helpers[op.token] then
    if run.revoked and run.revoked[op.token] then return LOST end
    if run.boards[op.board].draws[op.token] then return LOST end
    if not advertise(p, op.key, run, op.board) then return LOST end
    run.helpers[op.token] = {board = op.board, seq = 0, ends = now + op.ttl}
    save_run(p, op.key, run)
  end
  return run.epoch
end

function ops.draw(p, op)
  local run = load_run(p, op.key)
  local board = run and run.boards and run.boards[op.board]
  if not board or not (run.token == op.token or (run.helpers and run.helpers[op.token])) then
    return NEVER
  end
  local last = board.draws[op.token]
  if last and last[1] >= op.nth then return last[1] == op.nth and last[2] or NEVER end
  if not board.open or board.next >= board.total then return NEVER end
  board.draws[op.token], board.next = {op.nth, board.next}, board.next + 1
  advertise(p, op.key, run, op.board)
  save_run(p, op.key, run)
  return board.next - 1
end

function ops.close(p, op)
  local run = load_run(p, op.key)
  local own = run and run.helpers and run.helpers[op.token]
  if own then
    run.boards[own.board].open = false
    advertise(p, op.key, run, own.board)
    save_run(p, op.key, run)
    return 0
  end
  if not owns(run, op.token) then return LOST end
  local first = 0
  for name, board in pairs(run.boards or {}) do
    if not op.board or name == op.board then
      board.open = false
      advertise(p, op.key, run, name)
    end
  end
  for token, helper in pairs(run.helpers or {}) do
    if not op.board or helper.board == op.board then
      if helper.ends <= now then
        run.revoked = run.revoked or {}
        run.helpers[token], run.revoked[token] = nil, true
      elseif first == 0 or helper.ends < first then
        first = helper.ends
      end
    end
  end
  save_run(p, op.key, run)
  return first
end
