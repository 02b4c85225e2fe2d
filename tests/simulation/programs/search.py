"""Tries a program under every disturbance, and reports what the oracle objects to. Call within `simulated`."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from random import Random

from tests.simulation.checks import Violation
from tests.simulation.programs.examples import EXAMPLES
from tests.simulation.programs.generator import generate
from tests.simulation.programs.oracle import judge
from tests.simulation.programs.outline import Outline
from tests.simulation.programs.runner import HandOff, Kill, Stop, play
from tests.simulation.programs.tree import printed

SERIES = 12  # of two or three disturbances in a row, for each program


@dataclass
class Finding:
    seed: int | str
    disturbances: tuple
    resumable: bool
    complaints: list  # (kind, the difference)
    messages: list

    @property
    def kinds(self):
        return {kind for kind, _ in self.complaints}

    def __str__(self):
        agent = "resumable" if self.resumable else "not resumable"
        return "\n".join(
            [
                f"program {self.seed} ({agent}):",
                printed(program_of(self.seed), 1),
                f"disturbed by: {', '.join(map(repr, self.disturbances)) or 'nothing'}",
                f"history: {[message.get('content') or message.get('toolCalls') for message in self.messages]}",
                *(f"{kind}: {difference}" for kind, difference in self.complaints),
                f'To see it again: make soak ARGS="--program {self.seed}"',
            ]
        )


def program_of(seed):
    """A seed is a number, or the name of an example."""
    return EXAMPLES[seed] if seed in EXAMPLES else generate(int(seed))


def disturbances_of(undisturbed, random):
    positions = undisturbed.shifts[0].positions
    kills = [Kill(position, "before") for position in range(len(positions))]
    kills += [Kill(position, "after") for position, name in enumerate(positions) if not name.endswith("effect")]
    stops = [Stop(position) for position, name in enumerate(positions) if name != "before the effect"]
    if not undisturbed.resumable:
        return [(one,) for one in kills + stops]
    moments = sorted({0, *(round(moment, 3) for moment in undisturbed.ledger.moments)})
    hand_offs = [HandOff(0), *(HandOff(round((early + late) / 2, 4)) for early, late in pairwise(moments))]

    def series():
        """A successor has less left to do, so its disturbance is drawn from the early ones."""
        early = [Kill(random.randrange(10), random.choice(("before", "after"))) for _ in range(2)]
        later = [*early, random.choice(hand_offs[:5]), random.choice(hand_offs[:5]), Stop(random.randrange(6))]
        return (random.choice(random.choice((kills, hand_offs))), *random.sample(later, random.choice((1, 2))))

    return [(one,) for one in kills + hand_offs + stops] + [series() for _ in range(SERIES)]


def violations(seed, sample=None, seen=None):
    """Yields a finding for each run of this program that breaks a rule.

    `sample` limits the disturbed runs of the resumable agent to that many, and those of the other to a quarter of it.
    `seen` is a Counter, which is told how the runs went.
    """
    program, random = program_of(seed), Random(str(seed))
    outline, seen = Outline(program), Counter() if seen is None else seen

    def trial(disturbances, resumable, undisturbed=None):
        try:
            evidence = play(program, disturbances, resumable)
        except Violation as error:
            yield Finding(seed, disturbances, resumable, [("simulation", str(error))], [])
            return None
        seen.update(["runs", evidence.ending, *happenings(evidence)])
        if complaints := judge(outline, evidence, undisturbed):
            yield Finding(seed, disturbances, resumable, complaints, evidence.messages)
        return evidence

    for resumable in (True, False):
        undisturbed = yield from trial((), resumable)
        plans = disturbances_of(undisturbed, random) if undisturbed else []
        if sample is not None:
            plans = random.sample(plans, min(len(plans), sample if resumable else sample // 4))
        for disturbances in plans:
            yield from trial(disturbances, resumable, undisturbed)


def happenings(evidence):
    for shift in evidence.shifts[:-1]:
        yield "takeovers" if shift.killed else "hand-offs"
    if len(evidence.shifts) > 2:
        yield "third workers"
    if any(event.get("name") == "runfeed.superseded" for event in evidence.events):
        yield "retractions"


def first_violation(seeds, sample=None, seen=None):
    """The first finding in these programs, or None."""
    return next((finding for seed in seeds for finding in violations(seed, sample, seen)), None)
