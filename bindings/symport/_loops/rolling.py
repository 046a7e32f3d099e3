"""Follows the loops that are to be rolled, one instruction at a time.

A run of one has four phases. Its first steps are recorded as they are. The next becomes the body,
on inputs of its own. The further ones run unrecorded, so that what follows has the example's sizes,
or are left out. The step that leaves is recorded again, on the Loop's results.
"""

import enum
import operator
import time
from types import FrameType
from typing import Any

from .. import _C
from .._capture.flow import frame_slots, live_names
from .._capture.numbers import set_skipping
from .._capture.recording import active_recorder
from .._scopes import defer
from .bytecode import Loop, loops_of
from .heap import Place
from .lessons import GOES_THROUGH, LONG_LOOP, Lesson, Lessons, line_at
from .pace import Pace
from .session import Session
from .state import State
from .steps import Steps, carriable, gives_tensors, steps_in
from .unpacking import Unpacker, collects_tuple
from .watching import Event, Follower, watch

_UNKNOWN = -1  # as a count of steps
# A loop that the data ends is told to leave after so many that were not recorded, and at once
# where answers are forced anyway.
_ENOUGH_STEPS = 4


class _Phase(enum.Enum):
    WRITTEN_OUT = enum.auto()
    ONLY = enum.auto()  # written out, as no step was found that comes back to the head
    FIRST = enum.auto()
    BODY = enum.auto()
    SKIPPED = enum.auto()
    LAST = enum.auto()


class _Patience:
    """On inputs that the user never chose, a `while` may have no end."""

    def __init__(self, lessons: Lessons) -> None:
        self._most_steps = 20 * lessons.most_steps + 1000
        self._deadline = time.monotonic() + 1

    def spend(self, steps: int) -> None:
        if steps > self._most_steps and time.monotonic() > self._deadline:
            raise RuntimeError("a loop does not end on these inputs")


class _Run:
    def __init__(self, tracer: "Tracer", loop: Loop, frame: FrameType) -> None:
        self.loop, self.frame, self._tracer = loop, frame, tracer
        self._session, self._recorder = tracer.session, tracer.session.recorder
        self._lesson = self._session.lessons.of(loop)
        self.phase, self.is_raising = _Phase.FIRST, False
        self._steps: list[Steps] = []
        self._count = 0  # of steps in this phase
        self._is_undone = self._is_cut = False
        if loop.is_for:
            self._take_iterator()

    def _take_iterator(self) -> None:
        slots = frame_slots(self.frame)
        # Python 3.15 has an empty slot above it.
        place = len(slots) - 1 - (slots[-1] is None)
        # Variables that are not read again may have it too. The list doubles each reference.
        code, offset = self.frame.f_code, self.frame.f_lasti
        unread = set(range(code.co_nlocals)).difference(live_names(code, offset).values())
        holders = 1 + sum(slots[i] is slots[place] for i in unread)
        iterator = carriable(slots, place, 2 * holders)
        if iterator is None and operator.length_hint(slots[place], 1) == 0:
            self.phase = _Phase.WRITTEN_OUT
            return
        if iterator is None:
            # It spares writing all the steps out, only to find that the count of pieces varies.
            # A comprehension that has a frame of its own gets its iterator from its caller.
            maker = (".0" in self.frame.f_code.co_varnames and self.frame.f_back) or self.frame
            line = line_at(maker.f_code, maker.f_lasti)
            if gives_tensors(slots[place]) and self._session.lessons.make_lazy(line):
                self._session.stop(_C.LoopStop.LESSON)
            self._lesson.give_up(f"{GOES_THROUGH} a {type(slots[place]).__name__}")
            self._session.stop(_C.LoopStop.LESSON)
        self._steps = steps_in(iterator)
        is_long = self._steps and min(x.steps_left() for x in self._steps) >= LONG_LOOP
        if not self._lesson.is_needed and not is_long:
            self.phase = _Phase.WRITTEN_OUT
            return
        _C.set_frame_slot(self.frame, place, iterator)

    def at_head(self) -> None:
        if self.phase == _Phase.FIRST:
            self._count += 1
            if self._count > self._lesson.peeled:
                self._enter_body()
        elif self.phase == _Phase.ONLY:
            # Forced answers can lead back after all, and each further side would add a step.
            self._count += 1
            if self._count > 1 and self._recorder.forced_count():
                raise RuntimeError("a loop goes on where it had ended before")
        elif self.phase == _Phase.BODY:
            self._leave_body()
        elif self.phase == _Phase.SKIPPED:
            self._count += 1
            self._skip_unless_last(None)
        elif self.phase == _Phase.LAST:
            self._repeat()

    def past_exits(self) -> None:
        if not self._lesson.is_left_by_errors:
            self._repeat()

    def at_caught_error(self) -> None:
        if not self._lesson.is_left_by_errors:
            self._lesson.is_left_by_errors = True
            self._session.stop(_C.LoopStop.LESSON)
        self.at_exit()

    def at_exit(self) -> None:
        for steps in self._steps:
            steps.driver = None
        if self.phase == _Phase.BODY:
            self._leave_too_soon()
        elif self.phase == _Phase.SKIPPED:
            if not self._may_leave():
                self._session.fail()  # a step has raised, and would again
            self._retrace(self._count)
        elif self.phase == _Phase.LAST:
            self._step_back_if_past_end()
            self._note_way_out()

    def goes_on(self, steps: Steps) -> bool:
        count = steps.source.traced_length()
        if self.phase == _Phase.BODY:
            self._recorder.stay_below(steps.index, count)
            self._is_undone |= steps.steps_left() <= 0
            return True
        return (self._may_leave() or len(self._steps) > 1) and bool(steps.index < count)

    def _enter_body(self) -> None:
        self._key = self.loop, self._tracer.count_run()
        if self._session.lessons.fresh_steps.get(self._key, 0) is None:
            self.phase, self._count = _Phase.ONLY, 0
            return
        self.phase, self._first_branch = _Phase.BODY, self._recorder.branch_count()
        self._state = State(self.frame, self._lesson)
        names, initial = self._state.parts()
        staying = [(k, x) for k, x in self._lesson.staying.items() if x is not None]
        inputs = self._recorder.enter_loop(
            self.loop.name, names, initial, self._state.written, staying, self._may_leave()
        )
        self._state.enter(inputs)
        for steps in self._steps:
            steps.driver = self

    def _leave_body(self) -> None:
        heap = self._state.after_step()
        self._results = self._recorder.leave_loop(self._state.parts(heap)[1])
        branches = self._recorder.branches(self._first_branch)
        self._is_undone |= any(
            x.answer != x.truth and self._lesson.staying.get(x.test) == x.answer for x in branches
        )
        self._tracer.has_left_fork |= self._has_fork()
        self._state.leave(heap, self._is_undone)
        self.phase, self._count = _Phase.SKIPPED, 0
        self._patience, self._pace = _Patience(self._session.lessons), Pace()
        self._skip_unless_last(heap)

    def _skip_unless_last(self, heap: dict[str, Place] | None) -> None:
        lessons = self._session.lessons
        is_last = any(steps.steps_left() <= 0 for steps in self._steps) or (
            self._may_leave() and self._tracer.steps.get(self._key) == self._count
        )
        may_cut = self._lesson.leaving and not lessons.needs_all_steps
        enough = 0 if self._recorder.forced_count() else _ENOUGH_STEPS
        if not is_last and not (may_cut and self._count == enough):
            if not self._steps and lessons.most_steps:
                self._patience.spend(self._count)
            set_skipping(True)
            return self._hurry()
        set_skipping(False)
        lessons.most_steps = max(lessons.most_steps, self._count + 1)
        self._state.finish(heap or self._state.after_step(), self._results)
        self.phase, self._first_branch = _Phase.LAST, self._recorder.branch_count()
        if not is_last:
            self._tracer.has_cut = self._is_cut = True
            self._recorder.set_leaving(list(self._lesson.leaving.items()))

    def _hurry(self) -> None:
        """To the last step, which still shows an index that has gone too far."""
        if self._count >= Pace.HEADS or self._may_leave():
            return
        if (spare := min(steps.steps_left() for steps in self._steps) - 1) >= LONG_LOOP:
            self._pace.note(self._state.carried())
            if self._pace.is_steady() and self._recorder.skip_steps():
                self._pace.advance(spare)
                self._count += spare

    def _step_back_if_past_end(self) -> None:
        """A step that is forced after the example's last may have no data. The one before has."""
        stepped_back = self._session.lessons.stepped_back
        is_turned = any(x.answer != x.truth for x in self._recorder.branches(self._first_branch))
        if self.is_raising and self._count and is_turned and self._key not in stepped_back:
            stepped_back.add(self._key)
            self._retrace(self._count - 1)

    def _note_way_out(self) -> None:
        self._recorder.set_leaving([])
        branches = self._recorder.branches(self._first_branch)
        # Where a count follows from the sizes, the trace must have that count.
        if branches and not branches[-1].orders_numbers and not self._recorder.forced_count():
            self._lesson.leaving = {branch.test: branch.answer for branch in branches}

    def _may_leave(self) -> bool:
        """Other than at a count that is known ahead."""
        return self.loop.has_exit or self._lesson.is_left_by_errors or not self._steps

    def _has_fork(self) -> bool:
        """Whether the branch whose other side is being traced is one of this phase's own."""
        is_here = (
            self._first_branch < self._recorder.forced_count() <= self._recorder.branch_count()
        )
        return is_here and not self._tracer.has_left_fork

    def _leave_too_soon(self) -> None:
        if self._has_fork():
            self._session.stop(_C.LoopStop.LEAVES)
        unforced = max(self._first_branch, self._recorder.forced_count())
        branches = self._recorder.branches(unforced)
        # An answer that was given in order to stay has led straight out.
        for last in branches[-1:]:
            if self._lesson.staying.get(last.test) == last.answer != last.truth:
                self._answer_in_future(self._lesson, last.test, None)
        for branch in reversed(branches):
            if branch.test not in self._lesson.staying:
                self._answer_in_future(self._lesson, branch.test, not branch.answer)
        self._retrace(None)

    def _answer_in_future(self, lesson: Lesson, test: int, answer: bool | None) -> None:
        lesson.staying[test] = answer
        self._session.lessons.fresh_steps.clear()
        self._session.stop(_C.LoopStop.RETRACE)

    def _repeat(self) -> None:
        if self._has_fork():
            self._session.stop(_C.LoopStop.REPEATS)
        # To stay in a loop around this one is no reason to stay in this one.
        for branch in self._recorder.branches(
            max(self._first_branch, self._recorder.forced_count())
        ):
            for loop, lesson in self._session.lessons.loops.items():
                is_turned = lesson.staying.get(branch.test) == branch.answer != branch.truth
                if is_turned and loop is not self.loop:
                    self._answer_in_future(lesson, branch.test, None)
        is_known = self._key in self._session.lessons.fresh_steps
        if is_known or self._is_cut or self._key not in self._tracer.steps:
            raise RuntimeError("a loop does not end where it did before")
        self._retrace(_UNKNOWN)

    def _retrace(self, further_steps: int | None) -> None:
        """None: no step comes back to the head here, whatever the answers are."""
        self._session.lessons.fresh_steps[self._key] = further_steps
        if further_steps is not None:
            self._tracer.steps[self._key] = further_steps
        self._session.stop(_C.LoopStop.RETRACE)


class Tracer:
    def __init__(self, session: Session, inputs: Any) -> None:
        """`inputs` tells runs apart in which the loops are likely to have other counts."""
        self.session = session
        lessons = session.lessons
        self.steps = lessons.further_steps.setdefault(inputs, {})
        # What a forced answer does to a count says little of the next trace.
        if session.recorder.forced_count():
            self.steps = self.steps | lessons.fresh_steps
        self.has_left_fork = False  # the fork was in a body that has ended
        self.has_cut = False  # some loop was told to leave
        codes = {loop.code for loop in session.rolled}
        self._unpacking = lessons.unpacking | set(filter(collects_tuple, codes))
        self._codes = codes | self._unpacking
        self._runs: list[_Run] = []
        self._run_count = 0
        self._raised: _Run | None = None  # an error has left its body

    def start(self) -> None:
        """Until the scope ends."""
        defer(self._let_go)
        watch(self._codes, self._on_call)

    def _let_go(self) -> None:
        """A traced number that outlives its trace costs a search of all objects."""
        for run in self._runs:
            vars(vars(run).get("_state", run)).clear()
            vars(run).clear()

    def count_run(self) -> int:
        self._run_count += 1
        return self._run_count

    def expect_no_open_body(self) -> None:
        """The model has caught the error, so that was a way out."""
        if self._raised:
            self._raised.at_caught_error()

    def _on_call(self, frame: FrameType) -> Follower | None:
        if not active_recorder():
            return None
        loops = [loop for loop in reversed(loops_of(frame.f_code)) if loop in self.session.rolled]
        heads = {head for loop in loops for head in loop.heads}
        own: list[_Run] = []
        unpack = Unpacker(frame) if frame.f_code in self._unpacking else None

        def on_event(event: Event) -> None:
            offset = frame.f_lasti
            if event is Event.ERROR:
                for run in own:
                    run.is_raising = True
                return
            while own and (event is Event.END or offset not in own[-1].loop.offsets):
                self._leave(own.pop())
            if event is Event.END or self.session.stopped is not None:
                return
            if unpack:
                unpack()
            if offset in heads:
                self._at_head(frame, loops, own)
            for run in own:
                if run.phase == _Phase.LAST and offset in run.loop.past_exits:
                    run.past_exits()

        return on_event

    def _leave(self, run: _Run) -> None:
        if self.session.stopped is not None:
            return
        if run.is_raising and run.phase == _Phase.BODY:
            self._raised = self._raised or run
        else:
            run.at_exit()

    def _at_head(self, frame: FrameType, loops: list[Loop], own: list[_Run]) -> None:
        self.expect_no_open_body()
        for loop in loops:
            if frame.f_lasti not in loop.heads:
                continue
            depth = next((i for i, run in enumerate(own) if run.loop is loop), None)
            if depth is None:
                if not active_recorder():
                    return
                own.append(_Run(self, loop, frame))
                self._runs.append(own[-1])
            while depth is not None and len(own) > depth + 1:
                self._leave(own.pop())
            own[-1].is_raising = False
            own[-1].at_head()


def limit_steps(lessons: Lessons) -> None:
    """For a run that is not recorded, until the scope ends."""
    heads: dict[Any, set[int]] = {}
    for loop in lessons.rolled(with_long=False):
        if not loop.is_for:
            heads.setdefault(loop.code, set()).update(loop.heads)
    patience = _Patience(lessons)

    def on_call(frame: FrameType) -> Follower:
        steps, own = 0, heads[frame.f_code]

        def on_event(_: Event) -> None:
            nonlocal steps
            if frame.f_lasti in own:
                patience.spend(steps := steps + 1)

        return on_event

    watch(heads, on_call)
