"""`make soak`: many schedules and many generated programs, or with `--trace` or `--program` a close look at one."""

import argparse
import sys
import time
from collections import Counter

from tests.simulation.programs.search import program_of, violations
from tests.simulation.programs.tree import printed
from tests.simulation.users import storm
from tests.simulation.world import simulated

SCHEDULES_PER_PROGRAM = 50


def describe(entry):
    seconds, process, operation, fault, request = entry
    request = request or {}
    item = request.get("Key") or request.get("Item") or request.get("run") or ""
    place = item if isinstance(item, str) else f"{item['pk']['S']} {item['sk']['S']}"
    return f"{seconds:9.3f} {process:12} {operation or '':19} {place.partition('/')[2] or place} {fault or ''}".rstrip()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--trace", type=int, metavar="SEED", help="print every call of this schedule")
    parser.add_argument("--programs", type=int, help=f"how many; by default one for {SCHEDULES_PER_PROGRAM} schedules")
    parser.add_argument("--program", metavar="SEED", help="try only this program, or the example of this name")
    options = parser.parse_args()
    if options.program is not None:
        return soak_programs([options.program], show=True)
    failed = soak_schedules(options)
    if options.trace is None:
        number = options.count // SCHEDULES_PER_PROGRAM if options.programs is None else options.programs
        failed |= soak_programs(range(options.first, options.first + number))
    return failed


def soak_programs(seeds, show=False):
    """Prints the first violation of each program, and counts the rest by their kind."""
    seen, kinds, failed = Counter(), Counter(), 0
    with simulated():
        for seed in seeds:
            findings = list(violations(seed, seen=seen))
            kinds.update(kind for finding in findings for kind in finding.kinds)
            failed += bool(findings)
            if findings or show:
                print(findings[0] if findings else printed(program_of(seed)), end="\n\n", flush=True)
    print(", ".join(f"{name}: {number}" for name, number in sorted(seen.items())))
    for kind, number in kinds.most_common():
        print(f"{number} runs with: {kind}")
    print(f"{len(seeds)} programs, {failed} with a violation")
    return bool(failed)


def soak_schedules(options):
    seeds = range(options.first, options.first + options.count) if options.trace is None else [options.trace]
    totals, failed = Counter(), []
    with simulated():
        for done, seed in enumerate(seeds, 1):
            world, users = storm(seed)
            try:
                world.run(users)
            except Exception as error:
                failed.append(seed)
                print(f"seed {seed}: {error!r:.400}", flush=True)
                if options.trace is not None:
                    raise
            finally:
                if options.trace is not None:
                    print(*map(describe, world.boundary.trace), sep="\n")
            totals += world.boundary.injected + world.record.outcomes + Counter(calls=len(world.boundary.trace))
            if done % 1000 == 0:
                print(f"{done} schedules in {time.process_time():.0f} s of CPU", flush=True)
    print(", ".join(f"{name}: {number}" for name, number in sorted(totals.items())))
    print(f"{len(seeds)} schedules, {len(failed)} with a violation")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
