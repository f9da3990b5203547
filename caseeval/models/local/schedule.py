"""Keep every pass full: tasks join as others end, for as long as the cache has room."""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from caseeval.models.local import tree as trees
from caseeval.models.local.decoding import Draft, Stem, Tally
from caseeval.models.local.tree import Engine, Logits, Tokens, Tree

BATCH = 128  # tasks under way at once
FULL = 0.9  # none joins past this share of the cache, since those under way still grow
LEAST_ROOM = 1024  # slots beside the longest prompt, however little memory there is
Task = Tally | Draft  # scoring or writing a reply


@dataclass
class _Seat:
    """A task's place in the tree."""

    end_of_context: int
    stems: dict[int, list[Stem]] = field(default_factory=dict)  # those wanted, by their last slot
    tips: list[int] = field(default_factory=list)  # where its paths end


class Scheduler:
    """`check` is called before each pass, and raises if the work has been cancelled."""

    def __init__(self, engine: Engine, check: Callable[[], None]) -> None:
        self.engine = engine
        self.tree = Tree(engine)
        self._check = check
        self._waiting: deque[Task] = deque()
        self._seats: dict[Task, _Seat] = {}

    def add(self, tasks: Iterable[Task]) -> None:
        # Sorting brings tasks with a common prefix together.
        self._waiting.extend(sorted(tasks, key=lambda task: task.context))

    def clear(self) -> None:
        self._waiting.clear()
        self._seats.clear()
        self.tree.clear()

    def step(self) -> Iterator[Task]:
        """Run one pass, or one task that cannot be packed, and yield the tasks that are done."""
        self._check()
        if self._waiting and not self._is_in_reach(self._waiting[0]):
            yield self._run_alone(self._waiting.popleft())
            return
        self._make_room()
        capacity = self._capacity()
        while self._waiting and self._can_seat(self._waiting[0], capacity):
            task = self._waiting.popleft()
            self._seats[task] = _Seat(self.tree.insert(task.context))
            self._place_stems(task)
        found = self.tree.run({slot: None for seat in self._seats.values() for slot in seat.stems})
        for task in list(self._seats):
            if self._advance(task, found):
                yield task

    def _advance(self, task: Task, found: dict[int, Logits]) -> bool:
        """Give a task its share of a pass, and say whether it is done."""
        answered = [pair for pair in self._seats[task].stems.items() if pair[0] in found]
        if not answered:
            return False
        for slot, stems in answered:
            task.read(stems, found[slot])
        if not task.paths():
            self._unseat(task)
            return True
        if self._is_in_reach(task):
            self._place_stems(task)
        else:
            self._send_back(task)
        return False

    def _place_stems(self, task: Task) -> None:
        seat = self._seats[task]
        seat.stems, seat.tips = {}, []
        for path in task.paths(self._spare_rows(task)):
            slots = self.tree.along(path.tokens, seat.end_of_context)
            seat.tips.append(slots[-1])
            for length in path.lengths:
                seat.stems.setdefault(slots[length], []).append((path, length))
        for slot in seat.stems:
            self.tree.want(slot)

    def _spare_rows(self, task: Task) -> int:
        if self._waiting:
            return 0
        return min(
            self.engine.cheap_rows // len(self._seats) - 1, self.engine.reach - _length(task)
        )

    def _can_seat(self, task: Task, capacity: int) -> bool:
        if not self._seats:  # However long it is, a task must have its turn.
            return True
        pass_is_full = len(self._seats) >= BATCH or self.tree.queued >= trees.CHUNK
        if pass_is_full or not self._is_in_reach(task):
            return False
        longest = [*task.context, *_longest(task)]
        return self.tree.needs(self._tips(), longest) <= FULL * capacity

    def _make_room(self) -> None:
        """If the tasks under way have outgrown the cache, the newest wait for another turn."""
        while len(self._seats) > 1 and self.tree.needs(self._tips()) > self._capacity():
            self._send_back(next(reversed(self._seats)))
        self.tree.trim(self._capacity(), self._tips())

    def _capacity(self) -> int:
        tasks = self._seats or self._waiting
        longest = max(map(_length, tasks))
        return max(self.engine.capacity, int(longest / FULL) + LEAST_ROOM)

    def _tips(self) -> list[int]:
        return [slot for seat in self._seats.values() for slot in seat.tips]

    def _send_back(self, task: Task) -> None:
        self._unseat(task)
        self._waiting.appendleft(task)

    def _unseat(self, task: Task) -> None:
        self.tree.release(max(self._seats.pop(task).tips))

    def _is_in_reach(self, task: Task) -> bool:
        return _length(task) <= self.engine.reach

    def _run_alone(self, task: Task) -> Task:
        if self.engine.reach:
            warnings.warn(
                f"This model attends differently past {self.engine.reach} tokens, "
                "so longer inputs run one at a time, which is slower.",
                stacklevel=1,
            )
        task.run_alone(self.engine, self._check)
        return task


def _length(task: Task) -> int:
    """The longest sequence that the task needs to have run next."""
    return len(task.context) + len(_longest(task))


def _longest(task: Task) -> Tokens:
    return max((path.tokens for path in task.paths()), key=len)
