-- Post, Nudge, Unkeep and Bind: what processes that do not own a run may do to it.
-- Invariant: a slot is filled once, and a message is seen by an owner or makes the run due.

local function listed(items, wanted)
  for _, item in ipairs(items) do
    if item == wanted then return true end
  end
  return false
end

function ops.post(p, op)
  local id, key = op.key, p .. 'run:' .. op.key
  local run = load_run(p, id)
  if not run then return nil end
  local sender = call('HGET', key, '!' .. op.slot)
  if sender and op.reused then
    if sender >= op.sender then return {result = 'accepted', leased = false} end
  elseif sender then
    local leased = run.token == op.token and run.ends > 0
    return {result = sender == op.sender and 'accepted' or 'taken', leased = leased}
  end
  if not is_as_expected(run, op.expect) then return {result = 'changed', leased = false} end
  if op.statuses and not listed(op.statuses, run.status) then
    return {result = 'refused', leased = false}
  end
  if op.before and now >= op.before then return {result = 'late', leased = false} end
  if op.most then
    if (run.letters or 0) >= op.most then return {result = 'full', leased = false} end
    run.letters = (run.letters or 0) + 1
  end
  raise_format(run, op)
  call('HSET', key, '!' .. op.slot, op.sender)
  deliver(p, id, ARGV[op.message])
  if op.restatus and run.status == op.restatus[1] then set_status(p, id, run, op.restatus[2]) end
  local leased = op.token and acquire(p, id, run, op.token, op.ttl) or false
  if op.wake and not leased then
    if run.ends > 0 then hint(address_of(run.token), 'mail ' .. id) else make_due(p, id, run) end
  end
  save_run(p, id, run)
  return {result = 'accepted', leased = leased}
end

function ops.nudge(p, op)
  local run = load_run(p, op.key)
  if not run then return LOST end
  if run.ends > 0 then
    -- The owner may be letting go this moment, and then its release makes the run due.
    run.nudged = {}
    for _, status in ipairs(op.statuses) do run.nudged[status] = true end
    hint(address_of(run.token), 'wake ' .. op.key .. '\n' .. op.topic)
  elseif listed(op.statuses, run.status) then
    make_due(p, op.key, run)
  end
  save_run(p, op.key, run)
  return OK
end

function ops.unkeep(p, op)
  local run = load_run(p, op.key)
  if run and run.kept then
    run.kept = nil
    if run.ends == 0 then shelve(p, op.key, run) else save_run(p, op.key, run) end
  end
  return OK
end

function ops.bind(p, op)
  local key = p .. 'name:' .. op.key
  local target = call('GET', key)
  if op.run and (not target or target == op.run or target == op.replacing) then
    call('SET', key, op.run)
    if op.ttl and op.ttl ~= NEVER then call('PEXPIREAT', key, now + op.ttl) end
    return op.run
  end
  return target or ''
end
