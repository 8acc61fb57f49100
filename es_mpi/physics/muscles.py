"""MuJoCo's muscle: its activation, and its force by length and velocity."""

from es_mpi.physics.model import Model
from es_mpi.physics.spatial import TINY
from es_mpi.simd.flow import Array
from es_mpi.simd.functions import clip, maximum, minimum, where
from es_mpi.simd.program import Scalar


def activation_rate(control: Scalar, activation: Scalar, parameters: Array) -> Scalar:
    rising, falling, smoothing = parameters[:3]
    excess, effort = clip(control, 0.0, 1.0) - activation, 0.5 + 1.5 * clip(activation, 0.0, 1.0)
    x = where(smoothing < TINY, excess > 0, clip(excess / maximum(smoothing, TINY) + 0.5, 0.0, 1.0)) * 1.0
    share = x * x * x * (10 + x * (6 * x - 15))
    return excess / maximum(rising * effort * share + falling / effort * (1 - share), TINY)


def _scaled(model: Model, actuator: int, parameters: Array, length: Scalar) -> tuple[Scalar, Scalar, Scalar]:
    """The peak force, the optimal length, and the length in units of that."""
    (shortest, longest, force, scale), (low, high) = parameters[:4], model.actuator_lengthrange[actuator]
    optimal = maximum((high - low) / maximum(longest - shortest, TINY), TINY)
    peak = where(force < 0, scale / maximum(model.actuator_acc0[actuator], TINY), force)
    return peak, optimal, shortest + (length - low) / optimal


def gain(model: Model, actuator: int, length: Scalar, velocity: Scalar) -> tuple[Scalar, Scalar]:
    """With its derivative by velocity."""
    parameters = model.actuator_gainprm[actuator]
    peak, optimal, length = _scaled(model, actuator, parameters, length)
    least, most, fastest, _, plateau = parameters[4:9]
    x = minimum(2 * abs(length - 1) / maximum(where(length < 1, 1 - least, most - 1), TINY), 2.0)
    by_length = where(x < 1, 1 - 0.5 * x * x, 0.5 * (2 - x) * (2 - x)) * -peak
    unit, rise = 1 / maximum(optimal * fastest, TINY), maximum(plateau - 1, TINY)
    shortening, lengthening = maximum(velocity * unit + 1, 0.0), maximum(rise - velocity * unit, 0.0)
    by_velocity = where(velocity <= 0, shortening * shortening, plateau - lengthening * lengthening / rise)
    return by_length * by_velocity, by_length * where(velocity <= 0, shortening, lengthening / rise) * (
        2 * unit
    )


def passive_force(model: Model, actuator: int, length: Scalar) -> Scalar:
    parameters = model.actuator_biasprm[actuator]
    peak, _, length = _scaled(model, actuator, parameters, length)
    x = maximum(length - 1, 0.0) / maximum((parameters[5] - 1) * 0.5, TINY)
    return where(x <= 1, 0.5 * x * x, x - 0.5) * -(peak * parameters[7])
