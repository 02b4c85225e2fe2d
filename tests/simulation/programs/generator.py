"""Draws a program from a seed. Each seed has its own few constructs, which finds more than all of them at one rate."""

from dataclasses import dataclass, replace
from itertools import count
from random import Random

from tests.simulation.programs import tree

SECONDS = (0.01, 0.04, 0.09, 0.17, 0.3)
TIMEOUT_SECONDS = 0.3
PATIENT_SECONDS = 2  # a timeout that no step under it comes near
LONG_SECONDS = 2.5  # a step that outlasts a patient timeout beside it
ENDLESS_SECONDS = 5  # a step that is always cancelled
SEQUENTIAL = ("nested", "message", "tool", "subagent", "caught", "timeout", "sleep", "custom", "read")
CONCURRENT = ("gather", "task_group", "semaphore", "workers", "as_completed", "race")


@dataclass(frozen=True)
class Setting:
    """What surrounds the place that is being filled."""

    depth: int = 0
    in_step: bool = False
    in_parallel: bool = False
    message: int | None = None
    subagent: int | None = None
    results: tuple = ()  # the steps whose results are at hand

    def inner(self, **changes):
        return replace(self, depth=self.depth + 1, **changes)


def generate(seed):
    return Generator(seed).program()


class Generator:
    """Each construct is a method that returns a list of nodes."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        self.ids = count(1)
        self.constructs = random.sample(SEQUENTIAL, random.randint(2, 4))
        self.concurrent = random.sample(CONCURRENT, random.choice((0, 1, 1, 2)))
        self.changes = random.sample(tree.CHANGES, random.randint(1, 4))
        self.repeats_names = random.random() < 0.6
        self.idempotent_share = random.choice((0.2, 0.5, 0.9))
        self.parallel_timers = random.random() < 0.3
        self.steps_left = random.randint(3, 7)
        self.long_step_left = random.random() < 0.2
        self.may_fail = []

    def chance(self, share):
        return self.random.random() < share

    def program(self):
        body, setting = [], Setting()
        while self.steps_left > 0:
            setting = self.extend(body, setting)
        if self.may_fail and self.chance(0.15):
            self.random.choice(self.may_fail).body.append(self.failure())
        return tree.Block(0, [*body, tree.Read(next(self.ids))])

    def extend(self, body, setting):
        choices = ["step", "step", "text", "change"]
        if self.steps_left > 0 and setting.depth < 3:
            choices += self.constructs + self.concurrent * (1 if setting.in_parallel else 3)
        choice = self.random.choice(choices)
        pool = choice in ("gather", "task_group", "semaphore", "workers")
        nodes = self.parallel(setting, choice) if pool else getattr(self, choice)(setting)
        body += nodes
        return replace(setting, results=(*setting.results, *(n.id for n in nodes if isinstance(n, tree.Step))))

    def some(self, setting, most=2):
        body = []
        for _ in range(self.random.randint(1, most)):
            setting = self.extend(body, setting)
        return body

    def text(self, setting):
        if setting.message and self.chance(0.8):
            return [tree.Write(next(self.ids), setting.message, setting.subagent)]
        if setting.subagent or self.chance(0.25):
            number = next(self.ids)
            return [
                tree.Message(number, [tree.Write(next(self.ids), number, setting.subagent)], False, setting.subagent)
            ]
        return [tree.Say(next(self.ids))]

    def change(self, setting):
        return [tree.Change(next(self.ids), self.random.choice(self.changes))]

    def custom(self, setting):
        return [tree.Custom(next(self.ids))]

    def read(self, setting):
        return self.change(setting) if setting.in_step else [tree.Read(next(self.ids))]

    def allows_timer(self, setting):
        return not setting.in_step and (self.parallel_timers or not setting.in_parallel)

    def sleep(self, setting):
        return [tree.Sleep(next(self.ids), self.random.choice(SECONDS[:4]))] if self.allows_timer(setting) else []

    def failure(self):
        return tree.Raise(next(self.ids), self.random.choice(("ValueError", "AgentError")))

    def bare_step(self, setting, seconds=None, own_name=False):
        self.steps_left -= 1
        number, inside = next(self.ids), setting.inner(in_step=True)
        name = "quote" if self.chance(self.idempotent_share) else "charge"
        name += "" if self.repeats_names and not own_name else str(number)
        after = self.random.choice(setting.results) if setting.results and self.chance(0.6) else None
        effect = tree.Effect(next(self.ids), seconds or self.random.choice(SECONDS))
        body = [*self.activity(inside), effect, *self.activity(inside)]
        return tree.Step(number, body, name, self.chance(0.3), after)

    def activity(self, setting):
        makers = ((self.text, 0.7 if setting.message else 0.35), (self.change, 0.5), (self.custom, 0.08))
        return [node for make, share in makers if self.chance(share) for node in make(setting)]

    def shown(self, step):
        return [step, tree.Show(next(self.ids), step.id)] if self.chance(0.7) else [step]

    def step(self, setting, extra=()):
        long = self.long_step_left and setting.in_parallel
        self.long_step_left &= not long
        step = self.bare_step(setting, LONG_SECONDS if long else None)
        for kind, share in ((tree.Usage, 0.2), (tree.Interrupt, 0.04)):
            if self.chance(share):
                step.body.insert(self.random.choice((0, len(step.body))), kind(next(self.ids)))
        at = self.random.randint(0, len(step.body))
        step.body[at:at] = extra
        self.may_fail.append(step)
        return self.shown(step)

    def nested(self, setting):
        self.steps_left -= 1  # the outer step is counted first, so that nesting comes to an end
        inside = setting.inner(in_step=True)
        extra = [*self.some(inside), *self.step(inside)]
        self.steps_left += 1
        return self.step(setting, extra)

    def caught(self, setting):
        step, failure = self.bare_step(setting), self.failure()
        step.body.append(failure)
        step.catches = failure.error
        return [step, tree.Show(next(self.ids), step.id)]

    def message(self, setting):
        number = next(self.ids)
        inside = setting.inner(message=number)
        body = self.step(inside, [tree.Write(next(self.ids), number, setting.subagent)]) + self.some(inside)
        new_id = not setting.in_step and not (setting.in_parallel and self.parallel_timers) and self.chance(0.5)
        return [tree.Message(number, body, new_id, setting.subagent)]

    def tool(self, setting):
        call = tree.Call(next(self.ids), setting.message if self.chance(0.5) else None, setting.subagent)
        result = tree.Result(next(self.ids), call.id, setting.subagent)
        calling = self.step(setting, [call]) if self.chance(0.6) else [call]
        return calling + (self.step(setting, [result]) if self.chance(0.7) else [*self.step(setting), result])

    def subagent(self, setting):
        if setting.in_step or setting.subagent:
            return self.step(setting)
        number = next(self.ids)
        inside = setting.inner(subagent=number, message=None)
        body = [*self.text(inside), *self.step(inside), *self.some(inside)]
        return [tree.Subagent(number, body, self.random.choice(("SUBAGENT_FINISHED", "SUBAGENT_ERROR")))]

    def endless_step(self, setting):
        """Its body ends with the effect, since nothing after that would run."""
        step = self.bare_step(setting, ENDLESS_SECONDS, own_name=True)
        while not isinstance(step.body[-1], tree.Effect):
            step.body.pop()
        return step

    def timeout(self, setting):
        if not self.allows_timer(setting):
            return self.step(setting)
        if self.chance(0.3):
            return [tree.Timeout(next(self.ids), [self.bare_step(setting)], PATIENT_SECONDS)]
        return [tree.Timeout(next(self.ids), [self.endless_step(setting)], TIMEOUT_SECONDS, expires=True)]

    def race(self, setting):
        return [tree.Race(next(self.ids), [self.bare_step(setting), self.endless_step(setting)])]

    def branches(self, setting, number):
        inside, blocks = setting.inner(in_parallel=True), []
        for _ in range(number):
            body = self.some(inside) if self.chance(0.6) else []
            blocks.append(tree.Block(next(self.ids), body + self.step(inside)))
            if "sleep" in self.constructs and self.chance(0.3):
                blocks[-1].body += self.sleep(inside)
        return blocks

    def parallel(self, setting, how):
        number = self.random.choice((3, 4) if how in ("semaphore", "workers") else (2, 2, 3))
        return [tree.Parallel(next(self.ids), self.branches(setting, number), how)]

    def as_completed(self, setting):
        branches, reports = self.branches(setting, self.random.choice((2, 3))), []
        for _ in branches:
            reports += [tree.Place(next(self.ids)), self.bare_step(setting, self.random.choice(SECONDS[:2]))]
        return [tree.AsCompleted(next(self.ids), [*branches, tree.Block(next(self.ids), reports)])]
