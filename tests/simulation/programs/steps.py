"""Which steps had their end stored, judged from the public events and the ledger."""

import re
from collections import Counter

from tests.simulation.transcripts import ENDINGS


def name_in(event):
    """The name that the program gave, without the outer steps' names or a number for repeats."""
    return re.findall(r"(?:charge|quote)\d*", event["stepName"])[-1]


def events_of(evidence, worker):
    starts = [shift.first_event for shift in evidence.shifts] + [len(evidence.events)]
    return evidence.events[starts[worker] : starts[worker + 1]]


def open_and_closed(events):
    """The names of the steps that began in these events: those that did not end in them, and those that did."""
    running, closed = {}, Counter()
    for event in events:
        if event["type"] == "STEP_STARTED":
            running[event["stepName"]] = name_in(event)
        elif event["type"] == "STEP_FINISHED" and event["stepName"] in running:
            closed[running.pop(event["stepName"])] += 1
    return list(running.values()), closed


def outcome_was_lost(evidence):
    """Whether a worker was killed between the stored start and the stored end of an at-most-once step."""
    killed = [worker for worker, shift in enumerate(evidence.shifts) if shift.killed]
    return any(name.startswith("charge") for w in killed for name in open_and_closed(events_of(evidence, w))[0])


def finished_steps(outline, evidence):
    """The steps that surely finished, and those that may have.

    A step may have finished if its function ended just as the run did, before its caller heard. The program's own
    cancellations are left open too: those steps neither returned nor were running at the end.
    """
    sure, unsure = set(), {run.step for run in evidence.ledger.executions if run.step in outline.cancelled}
    for worker, shift in enumerate(evidence.shifts):
        events = events_of(evidence, worker)
        _, stored = open_and_closed(events)
        died_midway = shift.killed and not any(event["type"] in ENDINGS for event in events)
        for execution in (execution for execution in evidence.ledger.ended if execution.worker == worker):
            name = outline.nodes[execution.step].name
            stored[name] -= 1  # steps of one name are stored in the order in which they end
            if shift.killed and stored[name] < 0:
                continue
            known = execution.ending != "broken" and (execution.delivered or died_midway)
            (sure if known else unsure).add(execution.step)
    return sure, unsure - sure
