"""What follows from a program's text alone: what must come before what, and which values are right."""

from collections import Counter
from itertools import combinations

from tests.simulation.programs import tree

CONCURRENT = (tree.Parallel, tree.AsCompleted, tree.Race)


class Outline:
    """Nodes are named by their numbers."""

    def __init__(self, program):
        self.nodes = {}
        self.owner = {}  # the innermost step around each node, or None
        self.cancelled = set()  # the steps that the program cancels, and all within them
        self._paths = {}  # from the root: (whether the siblings run side by side, the index among them)
        self._visit(program, (), None)
        self.sequential = not self.all(CONCURRENT)
        uncaught = [node for node in self.all(tree.Raise) if not self.nodes[self.owner[node.id]].catches]
        self.failure = uncaught[0] if uncaught else None

    def _visit(self, node, path, owner):
        self.nodes[node.id], self.owner[node.id], self._paths[node.id] = node, owner, path
        for index, child in enumerate(getattr(node, "body", ())):
            place = (isinstance(node, CONCURRENT), index)
            self._visit(child, (*path, place), node.id if isinstance(node, tree.Step) else owner)
        if isinstance(node, (tree.Race, tree.Timeout)):
            self._paths[node.id] = (*path, (False, len(node.body)))  # it speaks after its steps
            if isinstance(node, tree.Race) or node.expires:
                self.cancelled |= {inner.id for inner in tree.walk(node.body[-1])}

    def all(self, kinds):
        return [node for node in self.nodes.values() if isinstance(node, kinds)]

    def before(self, first, second):
        """Whether every run reaches `first` before `second`. A block is reached before its body."""
        one, other = self._paths[first], self._paths[second]
        for (parallel, index), (other_parallel, other_index) in zip(one, other, strict=False):
            if index != other_index:
                return not (parallel and other_parallel) and index < other_index
        return len(one) < len(other)

    def out_of_order(self, numbers):
        """The first pair that no run could have produced in this order."""
        return next(((one, other) for one, other in combinations(numbers, 2) if self.before(other, one)), None)

    def certain(self, number):
        """Whether every run that goes to the program's own end reaches this node."""
        return number not in self.cancelled and (not self.failure or self.before(number, self.failure.id))

    def result(self, number):
        """What the caller of this step ends up with."""
        step = self.nodes[number]
        if step.catches:
            return f"scripted{step.body[-1].id}"
        return f"r{number}<{self.result(step.after)}" if step.after else f"r{number}"

    def timers_race(self):
        """Whether two timers outside steps may decide a step's arguments. No log holds the order of those."""
        timers = [node.id for node in self.all((tree.Sleep, tree.Timeout))]
        racing = any(not self.before(a, b) and not self.before(b, a) for a, b in combinations(timers, 2))
        repeats = max(Counter(step.name for step in self.all(tree.Step)).values()) > 1
        return racing and (repeats or bool(self.all(tree.AsCompleted)))
