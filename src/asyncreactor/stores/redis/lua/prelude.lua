-- The files of this folder are joined into one script by script.py, with this one first.
-- Each defines operations of ops.py as `ops.name(p, op)`, where `p` is the partition's prefix,
-- `<namespace>:{<tag>}:`. Text from users only ever comes last in a key.
--
--   p run:<id>               hash    a run: its lease and summary, `#<log>` counts, `<n>#<log>` chunks
--   p agenda:<queue>         zset    run id by when it next needs attention
--   p lanes:<queue>          zset    a queue's lanes, each by a time before which none of it is due
--   p turns:<queue>          zset    those that are due, by priority and then in turn
--   p laned                  set     the queues that have lanes
--   p help:<queue>           set     open boards, each a packed (run id, name)
--   p index:<status>:<name>  zset    positions of a reactor's runs, in lexical order
--   p indexes, p queues      set     which of those exist
--   p expiring               zset    packed (position, reactor, statuses) by when the run expires
--   p activity               hash    counts of runs that started, completed and failed, by period
--   p label:<label>          zset    positions of the runs with a label or a mark, in lexical order
--   p unlabelling            zset    packed (position, labels) by when the run may have expired
--   p schedule:<name>        hash    a schedule: its revision, its data, and whether it waits
--   p schedules, p ticks     zset    their names in lexical order, and by when they are due
--   p name:<name>            string  the run that a correlation id points at
--   p gate:<gate>            hash    a gate's state, and its entries as `@<holder>`
--   p holders:<gate>         zset    holders by expiry
--   p line:<gate>            zset    waiters by ticket
--   p backup:<gate>          hash    copies of the entries that no heartbeat keeps
--   p rate:<gate>            zset    charges by time
--   p gates                  zset    gates by when they next need tidying

local call = redis.call
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local ops = {}
local OK, LOST, EXISTS, MAIL, CLOSED, NEVER = 0, -1, -2, -3, -4, -1

-- cmsgpack has no binary type, so blobs travel beside the message and are named by position.
local reply = {''}
local function blob(data)
  reply[#reply + 1] = data
  return #reply - 1
end

-- Hints go out last, so that a server that forbids them cannot cut an operation short.
local hints = {}
local function hint(channel, text)
  hints[channel] = hints[channel] or {}
  hints[channel][text] = true
end

-- Turning a number into text costs about as much as a command, and a batch repeats its numbers.
local numerals = {}
local function numeral(number)
  local text = numerals[number]
  if not text then
    text = string.format('%d', number)
    numerals[number] = text
  end
  return text
end

-- Adds a name to one of a partition's sets, once in a call.
local registered = {}
local function register(set, name)
  local names = registered[set] or {}
  if names[name] then return end
  call('SADD', set, name)
  registered[set], names[name] = names, true
end

local function address_of(token)
  return string.match(token, '^[^.]*')
end

local function unpacked(data)
  return data and cmsgpack.unpack(data) or {}
end

-- Lua can pass only a few thousand arguments at once.
local function in_slices(command, key, items)
  if #items <= 1000 then return call(command, key, unpack(items)) end
  local all = {}
  for first = 1, #items, 1000 do
    local part = call(command, key, unpack(items, first, math.min(first + 999, #items)))
    if type(part) == 'table' then
      for _, item in ipairs(part) do all[#all + 1] = item end
    end
  end
  return all
end
