"""`make bench`, or `make bench ARGS="modelled load"` for some parts. docs/performance.md describes them."""

import argparse

from tests.bench import load, modelled, page, scale, side_by_side, starts, takeover
from tests.support.servers import run_ministack


def browser(endpoint, report):
    found = page.measure()
    report.figure("21,000 messages on screen after a page load, ms", found["open_21000_ms"], 300)
    report.figure("21,000 messages on screen after a switch, ms", found["switch_21000_ms"], 300)
    for answer, longest in found["longest_task_by_answer_ms"].items():
        report.figure(f"longest main-thread task, {answer}, ms", longest, 50)


PARTS = {
    "peers": side_by_side.run,
    "modelled": modelled.run,
    "history": scale.history,
    "memory": scale.memory,
    "routes": scale.routes,
    "cold": starts.cold,
    "dev": starts.dev,
    "load": load.run,
    "page": browser,
}
ON_REQUEST = {"curve": modelled.curve, "hold": load.hold, "takeover": takeover.run}


class Report:
    def figure(self, name, value, target=None):
        verdict = "" if target is None else f"target {target:g}: {'met' if value <= target else 'MISSED'}"
        print(f"{name:<62}{cell(value):>10}  {verdict}", flush=True)

    def table(self, header, rows):
        for first, *rest in header, *rows:
            print(f"{cell(first):<28}" + "".join(f"{cell(value):>24}" for value in rest), flush=True)


def cell(value):
    return "-" if value is None else f"{value:,.2f}" if isinstance(value, float) else str(value)


parser = argparse.ArgumentParser(prog="make bench")
parser.add_argument("parts", nargs="*", help=", ".join(PARTS | ON_REQUEST))
for part in parser.parse_args().parts or PARTS:
    if part not in PARTS | ON_REQUEST:
        parser.error(f"there is no part {part!r}")
    print(f"\n== {part}", flush=True)
    with run_ministack() as url:
        (PARTS | ON_REQUEST)[part](url, Report())
