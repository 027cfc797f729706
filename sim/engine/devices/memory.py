"""Who goes when a device or a GPU runs out of memory."""

from collections.abc import Iterable
from typing import NamedTuple

from sim.engine.devices.contention import by_card, pair_speeds
from sim.engine.state import DeviceState, Instances
from sim.model.rounding import EPS


class Victim(NamedTuple):
    """The instances whose job has to go."""

    instances: Instances
    cause: str
    """`memory` or `gpu memory` for a kill. `owner` or `overcommit` for an eviction, which is no fault of the job."""
    card: int = 0
    """The bit of the GPU that ran out, if one did."""


def use(each: Instances) -> float:
    return each.memory / each.hold.number


def excess(each: Instances) -> float:
    return use(each) - each.hold.size.memory


def _excess_on_card(each: Instances) -> float:
    return (each.gpu_memory - each.hold.size.gpu * each.device.gpu_memory) / each.hold.cards.bit_count()


def used(instances: Iterable[Instances], card: int = 0) -> float:
    """The GB that these instances of one device use of its memory, or of a GPU's."""
    if not card:
        return sum(each.memory for each in instances)
    on_card = (each for each in instances if each.hold.cards & card)
    return sum(each.hold.number * each.gpu_memory / each.hold.cards.bit_count() for each in on_card)


def used_by_job(each: Instances, card: int = 0) -> float:
    """The same for all of a job's instances on the device of these."""
    return used((other for other in each.attempt.instances if other.device is each.device), card)


def out_of_memory(device: DeviceState, total: float) -> Victim:
    """The instance furthest over its allocation, and of equals the newest. If none is over, the newest."""
    holding = [each for each in reversed(device.instances) if each.memory]
    if excess(worst := max(holding, key=excess)) > EPS:
        return Victim(worst, "memory")
    if total <= device.memory + EPS:
        return Victim(holding[0], "owner")
    # No eviction helps a job that is too large for the device by itself.
    too_large = [each for each in holding if used_by_job(each) > device.memory + EPS]
    return Victim(too_large[0], "memory") if too_large else Victim(holding[0], "overcommit")


def out_of_gpu_memory(device: DeviceState) -> Victim | None:
    """As `out_of_memory`, for the first GPU that has run out."""
    for card, instances in by_card(device, device.changed_cards):
        if device.minds_gpus and any(0 in pair_speeds(each, instances) for each in instances):
            return Victim(instances[-1], "gpu memory")  # a measured speed of 0 says that the two do not fit
        if used(instances, card) > device.gpu_memory + EPS:
            holding = [each for each in reversed(instances) if each.gpu_memory]
            if _excess_on_card(worst := max(holding, key=_excess_on_card)) > EPS:
                return Victim(worst, "gpu memory")
            too_large = [each for each in holding if used_by_job(each, card) > device.gpu_memory + EPS]
            return Victim(too_large[0], "gpu memory") if too_large else Victim(holding[0], "overcommit", card)
    return None


def past_its_limit(device: DeviceState) -> Victim | None:
    """Under strict enforcement, an instance that is over its allocation at all."""
    for each in device.instances:
        if excess(each) > EPS:
            return Victim(each, "memory")
        if each.overreaches and _excess_on_card(each) > EPS:
            return Victim(each, "gpu memory")
    return None
