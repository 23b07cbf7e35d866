"""Who tries which of a blend's members: the processes of a group, and the host beside its GPU.

The dearest member that is left goes to the device with least work. Each process computes the descriptors that it needs,
and the members that get weight are then fitted on each. On the CPU, with as many threads in each process, the
predictions are those of one process to the bit.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing

from lightning_gdyn.errors import require
from lightning_gdyn.estimators.members import Member
from lightning_gdyn.estimators.stack.member import Trial
from lightning_gdyn.estimators.training_set import TrainingSet
from lightning_gdyn.runtime.isolation import own_draws
from lightning_gdyn.runtime.processes import ProcessGroup
from lightning_gdyn.runtime.progress import step

type Trials = Callable[[Member], Iterator[Trial]]


def shared_trials(
    members: Sequence[Member], trials: Trials, training: TrainingSet, group: ProcessGroup
) -> Iterator[tuple[Member, Trial]]:
    """The `trials` of every member in order, though each process of the `group` works out only its own share.

    The processes exchange one message. It holds the held-out outputs [h, w] of each trial, and the statistics that the
    descriptors learned, on which a member's trees may depend.
    """
    if group.size == 1:
        found = _tried(members, range(len(members)), trials, training)
    else:
        found = _exchanged(members, trials, training, group)
    for place, member in enumerate(members):
        for trial in found.pop(place):
            yield member, trial


def shares(costs: Sequence[float], processes: int) -> list[list[int]]:
    """Each process's places among the `costs`. The dearest job that is left goes to the process with least work.

    The longest share is within 4/3 of the shortest possible (Graham 1969).
    """
    found: list[list[int]] = [[] for _ in range(processes)]
    for place in sorted(range(len(costs)), key=lambda place: -costs[place]):
        min(found, key=lambda share: sum(costs[each] for each in share)).append(place)
    return [sorted(share) for share in found]


def _exchanged(
    members: Sequence[Member], trials: Trials, training: TrainingSet, group: ProcessGroup
) -> dict[int, list[Trial]]:
    plan = [member.name for member in members], shares([member.cost(training) for member in members], group.size)
    task, recording = (plan, training.view.rows.tobytes()), training.nodes.recording

    def work() -> tuple:
        own = _tried(members, plan[1][group.rank], trials, training)
        # A member that made no choice stays the object that the user gave.
        bare = {
            place: [trial._replace(member=None) if trial.member is members[place] else trial for trial in each]  # type: ignore[arg-type]
            for place, each in own.items()
        }
        return task, bare, recording.statistics, recording.originals

    found = {}
    for their_task, theirs, statistics, originals in group.results(work, training.placement.device):
        require(their_task == task, "The processes differ in their data or settings. Give each the same.")
        recording.statistics.update(statistics | recording.statistics)
        recording.originals.update(originals | recording.originals)
        for place, each in theirs.items():
            found[place] = [trial._replace(member=members[place]) if trial.member is None else trial for trial in each]
    return found


def _tried(
    members: Sequence[Member], places: Sequence[int], trials: Trials, training: TrainingSet
) -> dict[int, list[Trial]]:
    """Members that work on the host are started first and waited for last. No member's draws depend on another's."""
    found, device = {}, training.placement.device
    with ExitStack() as stack:
        started = {place: trials(members[place]) for place in places}
        for each in started.values():
            if isinstance(each, Generator):
                stack.enter_context(closing(each))
        for place in sorted(places, key=lambda place: members[place].works_on_host and device.type != "cpu"):
            with own_draws(device, training.seed + place), step(f"Trying {members[place].name}"):
                found[place] = list(started[place])
    return found
