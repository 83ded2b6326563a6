"""Random operations, drawn from so few names that they keep running into each other."""

from collections import defaultdict

from asyncreactor.stores import activity, finding, ops, schedules
from asyncreactor.stores.ops import NEVER, OPERATOR, Blob

RUNS = ["r", "s:{1}", "t\n"]
STATUSES = ["running", "paused", "completed", "failed"]
LOGS = ["main", "page"]
BOARDS = ["m", "n"]
QUEUES = ["default", "slow"]
LANES = ["", "", "\x1f0\x1fkey", "\x1f3\x1f", "\x1f-2\x1fkey"]
LABELS, MARKS = ["a=1", "a=2", "b={"], ["=x", "=y"]


class RandomOps:
    def __init__(self, random):
        self.now = 0
        self._random = random
        self._one = random.choice
        self._tokens = 0
        self._owners = defaultdict(lambda: ["a.0"])
        self._helpers = defaultdict(lambda: [("h.0", "m")])
        self._revisions = defaultdict(lambda: [""])
        self._seen = defaultdict(lambda: [(0, 0, 0, "")])
        self._counts = defaultdict(int)
        self._sent = []

    def draw(self):
        """Mostly an operation that makes sense, sometimes a stale or a repeated one."""
        if self._sent and self._chance(0.1):
            return self._one(self._sent[-8:])
        makers = [self._commit] * 4 + [self._gate] * 4 + [self._board] * 2
        makers += [self._open, self._lease, self._lease, self._outsider, self._partition]
        makers += [self._finding, self._schedule]
        self._sent.append(self._one(makers)(self._one(RUNS)))
        return self._sent[-1]

    def observe(self, op, reply):
        if isinstance(reply, ops.Snapshot):
            self._seen[op.key].append(reply.info.seen)
        match op, reply:
            case (ops.Take(), ops.Snapshot(info=info)) if info.owner == op.token:
                self._owners[op.key].append(op.token)
            case (ops.Commit(opening=ops.Opening()), ops.OK) | (_, ops.Posted(leased=True)):
                self._owners[op.key].append(op.token)
            case (schedules.Save(), ops.OK):
                self._revisions[op.name].append("" if op.data is None else op.revision)
            case (schedules.Load(), [first, *_]):
                self._revisions[first.name].append(first.revision)
            case (ops.Join(), int(epoch)) if epoch > 0:
                self._helpers[op.key].append((op.token, op.board))

    def _chance(self, probability):
        return self._random.random() < probability

    def _maybe(self, value, probability=0.5):
        return value if self._chance(probability) else None

    def _span(self):
        return self._one([1, 10, 50, 300])

    def _some(self, items):
        return [item for item in items if self._chance(0.6)]

    def _token(self):
        self._tokens += 1
        return f"{self._one('ab')}.{self._tokens}"

    def _latest(self, items):
        return items[-1] if self._chance(0.9) else self._one(items[-3:])

    def _expected(self, run):
        return self._maybe(self._latest(self._seen[run]), 0.2)

    def _count(self, *key):
        if self._chance(0.05):
            return max(1, self._counts[key] + self._one([-1, 0, 2]))
        self._counts[key] += 1
        return self._counts[key]

    def _chunks(self):
        """No log is left with a hole: each is rewritten from its start."""
        logs = [(log, self._one([1, 2, 3])) for log in self._some(LOGS)]
        return [
            (log, n, Blob(self._random.randbytes(2))) for log, size in logs for n in range(size)
        ]

    def _release(self):
        return ops.Release(
            heard=self._one([0, 1, 9]),
            due=self._one([NEVER, NEVER, 0, self.now + self._span()]),
            retention=self._one([NEVER, 0, self._span(), self._span()]),
            force=self._chance(0.3),
            attention=self._chance(0.2),
            note=self._one(["", "", "", "note"]),
            discard=self._chance(0.1),
            marks=self._maybe(self._some(MARKS), 0.3),
        )

    def _open(self, run):
        token, names = (
            self._token(),
            (self._one(["pay", "ship"]), self._one(QUEUES) + self._one(LANES)),
        )
        opening = ops.Opening(1, *names, self._span(), kept=self._chance(0.2))
        opening.replaces = self._maybe(self._latest(self._owners[run]), 0.3)
        status, release = self._maybe(self._one(STATUSES), 0.9), self._maybe(self._release(), 0.3)
        op = ops.Commit(run, token, self._count(token), self._chunks(), status, opening, release)
        op.labels = self._maybe(self._some(LABELS))
        return op

    def _commit(self, run):
        token = self._latest(self._owners[run])
        status, release = self._maybe(self._one(STATUSES)), self._maybe(self._release(), 0.3)
        format = self._maybe(self._one([1, 2, 3]), 0.1)
        return ops.Commit(
            run, token, self._count(token), self._chunks(), status, None, release, format=format
        )

    def _lease(self, run):
        token = self._latest(self._owners[run])
        taker = self._maybe(token, 0.1) or self._token()
        take = ops.Take(run, taker, self._span(), [*LOGS, "inbox"], self._chance(0.3))
        take.expect = self._expected(run)
        renew = ops.Renew(run, token, self._span(), self._counts[token,] + self._chance(0.1))
        read = ops.Read(run, [(log, self._one([0, 1])) for log in LOGS], self._maybe("w"), True)
        return self._one([take, take, renew, read])

    def _outsider(self, run):
        post = ops.Post(
            *(run, self._one("xyz"), self._one("pq"), Blob(b"mail")),
            before=self._maybe(self.now + self._one([0, 1]), 0.2),
            statuses=self._maybe(self._some(STATUSES), 0.3),
            restatus=self._maybe((self._one(STATUSES), self._one(STATUSES))),
            wake=self._chance(0.5),
            token=self._maybe(self._token(), 0.3),
            ttl=self._span(),
            most=self._maybe(self._one([1, 3]), 0.2),
            reused=self._chance(0.3),
            format=self._maybe(2, 0.1),
            expect=self._expected(run),
        )
        token = self._latest(self._owners[run])
        condense = ops.Condense(run, token, self._one([1, 2, 4]), Blob(b"bundle"))
        names = self._maybe(run, 0.8), self._maybe(self._one(RUNS))
        bind = ops.Bind("name", *names, self._maybe(self._span()))
        nudge = ops.Nudge(run, "topic", self._some(STATUSES))
        return self._one([post, post, bind, nudge, ops.Unkeep(run), condense])

    def _board(self, run):
        owner, (helper, board) = self._latest(self._owners[run]), self._latest(self._helpers[run])
        match self._one(["offer", "join", "draw", "commit", "renew", "close"]):
            case "offer":
                return ops.Offer(run, owner, self._one(BOARDS), self._one([1, 4]))
            case "join":
                return ops.Join(run, self._token(), self._one(BOARDS), self._span())
            case "draw":
                token = self._one([owner, helper])
                return ops.Draw(run, token, board, self._count(token, board))
            case "commit":
                extras = {"release": self._maybe(self._release(), 0.3), "board": board}
                extras["mail"] = self._maybe(Blob(b"done"))
                return ops.Commit(run, helper, self._count(helper), self._chunks(), **extras)
            case "renew":
                return ops.Renew(run, helper, self._span(), self._counts[helper,], board)
        return ops.Close(run, self._one([owner, owner, helper]), self._maybe(board))

    def _gate(self, run):
        gate, holder = self._one(["lock", "pair", "rate"]), self._one("vwxyz")
        epoch, stamp = self._one([1, 1, 1, 2]), self._one([0, 2**51, 2**51, 2**51 + 1])
        if self._chance(0.35):
            mark = self._maybe(self._one([0, self.now + self._span()]), 0.15)
            epoch = self._one([epoch, OPERATOR])
            return ops.Leave(gate, holder, epoch, mark, self._chance(0.2), stamp)
        return ops.Acquire(
            *(gate, holder, run, epoch, self._one(["join", "join", "keep", "renew"]), "label"),
            limit=1 + (gate == "pair"),
            ttl=self._one([NEVER, 0, self._span(), self._span()]),
            address=self._maybe("a", 0.7),
            grace=self._maybe(self._one([0, self._span()]), 0.2),
            windows=[(20, 2), (100, 3)] if gate == "rate" else None,
            charge=self._one("0123456789") if gate == "rate" else None,
            stamp=stamp,
        )

    def _partition(self, _):
        statuses = self._some([*STATUSES, ops.ATTENTION])
        scan = ops.Scan(0, statuses, "9" * 14, "", self._one([1, 2, 9]), self._maybe("pay", 0.3))
        limit, least = self._one([0, 9]), self._one([None, None, 0, 3])
        claim = ops.Claim(0, self._one(QUEUES), limit, self._span(), least)
        counts = [ops.Census(0), activity.Activity(0, 0, activity.PERIOD)]
        return self._one(
            [scan, claim, claim, ops.Tidy(0), *counts, ops.Gates(0, self._one([2, 9]))]
        )

    def _finding(self, run):
        labels = self._random.sample(LABELS + MARKS, self._one([1, 1, 2]))
        statuses = self._some([*STATUSES, ops.ATTENTION])
        search = finding.Search(0, labels, "9" * 14, "", 9, 99, statuses, self._maybe("pay", 0.3))
        return self._one([search, search, finding.Erase(run, self._latest(self._owners[run]))])

    def _schedule(self, _):
        name = self._one(["n", "m{"])
        due, data = self._one([NEVER, self.now + self._span()]), self._maybe(Blob(b"state"), 0.8)
        save = schedules.Save(
            0, name, self._latest(self._revisions[name]), self._token(), due, data
        )
        save.waits = self._chance(0.5)
        load, claim = schedules.Load(0, name, self._one([1, 9])), schedules.Due(0, 1, self._span())
        return self._one([save, save, load, claim, schedules.Prompt(0, name)])
