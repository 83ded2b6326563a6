-- Acquire, Leave and Gates: one line for every kind of gate.
-- Invariant: entries are granted in ticket order, and only while fewer than their limit hold.

local FAR = 2 ^ 52

local function open_gate(p, name)
  local gate = {p = p, name = name, key = p .. 'gate:' .. name, holders = p .. 'holders:' .. name,
                line = p .. 'line:' .. name, rate = p .. 'rate:' .. name}
  gate.state = unpacked(call('HGET', gate.key, ''))
  gate.state.untold = gate.state.untold or {}
  return gate
end

local function entry_of(gate, holder)
  local data = call('HGET', gate.key, holder)
  return data and cmsgpack.unpack(data)
end

local function put_entry(gate, holder, entry)
  call('HSET', gate.key, holder, cmsgpack.pack(entry))
  if entry.granted then call('ZADD', gate.holders, entry.expires, holder) end
end

local function drop_entry(gate, holder)
  call('HDEL', gate.key, holder)
  call('ZREM', gate.holders, holder)
  call('ZREM', gate.line, holder)
  gate.state.untold[holder] = nil
end

local function advance(gate, asking)
  for _, holder in ipairs(call('ZRANGEBYSCORE', gate.holders, '-inf', now)) do
    drop_entry(gate, holder)
  end
  while true do
    local holder = call('ZRANGE', gate.line, 0, 0)[1]
    if not holder then return end
    local entry = entry_of(gate, holder)
    if not entry or (entry.expires <= now and not entry.grace) then
      drop_entry(gate, holder)
    elseif entry.rate or call('ZCARD', gate.holders) >= entry.limit then
      return
    else
      entry.granted, entry.expires = true, math.max(entry.expires, now + (entry.grace or 0))
      call('ZREM', gate.line, holder)
      put_entry(gate, holder, entry)
      if holder ~= asking and entry.address then
        hint(entry.address, 'wake ' .. entry.run .. '\n' .. holder)
      elseif holder ~= asking then
        gate.state.untold[holder] = entry.run
      end
    end
  end
end

local function first_expiry(gate)
  return tonumber(call('ZRANGE', gate.holders, 0, 0, 'WITHSCORES')[2])
end

-- Saves the gate or deletes it, and gives the runs that must be woken.
local function close_gate(gate)
  local state, wake = gate.state, {}
  for _, run in pairs(state.untold) do wake[#wake + 1] = run end
  local due = first_expiry(gate)
  if #wake > 0 or (not due and call('EXISTS', gate.line) == 1) then
    due = math.min(due or FAR, now + 1000)
  end
  due = due or math.max(state.mark or 0, state.busy or 0)
  if due > now then
    call('HSET', gate.key, '', cmsgpack.pack(state))
    call('ZADD', gate.p .. 'gates', due, gate.name)
  else
    call('UNLINK', gate.key, gate.rate)
    call('ZREM', gate.p .. 'gates', gate.name)
  end
  return wake
end

-- When the entry at `rank` can pass, and whether a charge of its own run is in the way.
local function next_slot(gate, op, rank)
  local at, kin = now, false
  for _, window in ipairs(op.windows) do
    local length, limit = window[1] + 1, window[2]
    local nth = limit - 1 - rank % limit
    local charge = call('ZREVRANGE', gate.rate, nth, nth, 'WITHSCORES')
    local free = math.max(now, (tonumber(charge[2]) or -FAR) + length)
    free = free + math.floor(rank / limit) * length
    if free > at then
      at = free
      kin = charge[1] and string.match(charge[1], '^[^\n]*\n(.*)$') == op.run or false
    end
  end
  if at > now and not kin and rank > 0 then
    kin = entry_of(gate, call('ZRANGE', gate.line, 0, 0)[1]).run == op.run
  end
  return at, kin
end

local function pass_rate(gate, op, entry, answer)
  local charge, state = op.charge .. '\n' .. op.run, gate.state
  if not call('ZSCORE', gate.rate, charge) then
    local at, kin = next_slot(gate, op, call('ZRANK', gate.line, op.holder))
    if at > now then
      entry.expires = at + op.ttl
      put_entry(gate, op.holder, entry)
      answer.retry_at, answer.kin = at, kin
      return
    end
    for _, window in ipairs(op.windows) do state.span = math.max(state.span or 0, window[1] + 1) end
    state.busy = now + state.span
    call('ZREMRANGEBYSCORE', gate.rate, '-inf', now - state.span)
    call('ZADD', gate.rate, now, charge)
  end
  drop_entry(gate, op.holder)
  answer.state = 'granted'
end

local function describe_wait(gate, op, answer)
  local due = first_expiry(gate)
  if due and due < FAR and call('ZRANK', gate.line, op.holder) == 0 then answer.retry_at = due end
  for _, holder in ipairs(op.mode == 'renew' and {} or call('ZRANGE', gate.holders, 0, 31)) do
    answer.kin = answer.kin or entry_of(gate, holder).run == op.run
  end
end

function ops.acquire(p, op)
  local gate = open_gate(p, op.key)
  local state, entry = gate.state, entry_of(gate, op.holder)
  local answer = {state = 'gone', retry_at = 0, kin = false, poisoned = false,
                  marked = (state.mark or 0) > now, wake = {}}
  if not entry and op.mode == 'join' then
    state.ticket, state.label = (state.ticket or 0) + 1, op.label
    entry = {ticket = state.ticket, run = op.run, epoch = op.epoch, rate = op.windows and true}
    call('ZADD', gate.line, state.ticket, op.holder)
  end
  if not entry or entry.epoch > op.epoch or (op.mode == 'renew' and not entry.address) then
    return answer
  end
  entry.epoch, entry.address, entry.limit, entry.grace = op.epoch, op.address, op.limit, op.grace
  entry.expires = op.ttl == NEVER and FAR or now + op.ttl
  if entry.granted and op.grace then entry.expires = math.max(entry.expires, now + op.grace) end
  state.untold[op.holder] = nil
  put_entry(gate, op.holder, entry)
  advance(gate, op.holder)
  answer.state, answer.poisoned = 'waiting', entry.ticket <= (state.poison or 0)
  if op.windows then
    pass_rate(gate, op, entry, answer)
  elseif call('ZSCORE', gate.holders, op.holder) then
    answer.state = 'granted'
  else
    describe_wait(gate, op, answer)
  end
  answer.wake = close_gate(gate)
  return answer
end

function ops.leave(p, op)
  local gate = open_gate(p, op.key)
  local entry = entry_of(gate, op.holder)
  if op.mark then gate.state.mark = op.mark end
  if op.mark == 0 then  -- An operator's reset.
    gate.state.busy, gate.state.poison = nil, nil
    call('UNLINK', gate.rate)
  end
  if entry and entry.epoch <= op.epoch then
    if op.poison and entry.granted then gate.state.poison = gate.state.ticket end
    drop_entry(gate, op.holder)
  end
  advance(gate)
  return close_gate(gate)
end

function ops.gates(p, op)
  local found = {}
  local names = type(op.key) == 'string' and {op.key} or call('ZRANGE', p .. 'gates', 0, op.limit - 1)
  for _, name in ipairs(names) do
    local gate, entries = open_gate(p, name), {}
    for _, key in ipairs({gate.holders, gate.line}) do
      for _, holder in ipairs(call('ZRANGE', key, 0, op.limit - 1)) do
        local entry = entry_of(gate, holder)
        if #entries < op.limit then
          entries[#entries + 1] = {holder = holder, run = entry.run, granted = entry.granted or false,
                                   expires = entry.expires < FAR and entry.expires or NEVER}
        end
      end
    end
    if call('EXISTS', gate.key) == 1 then
      found[#found + 1] = {
        gate = name, label = gate.state.label or name, mark = gate.state.mark or 0, entries = entries,
        holders = call('ZCARD', gate.holders), waiters = call('ZCARD', gate.line),
      }
    end
  end
  return found
end
