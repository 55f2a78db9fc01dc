"""The fuse stage: the Kalman filter's estimates at the epoch, from measurements only."""

from orbitsynth.orbits.kalman import Filter, is_track_lost
from orbitsynth.orbits.tracks import Estimates, OpticalDirections, RadarStates
from orbitsynth.runner.recipe import StageContext
from orbitsynth.store.content import Output
from orbitsynth.tracking.tables import read_table, to_fields


def estimate_block(context: StageContext) -> Output:
    """Run the filter `context.settings` on a block's priors and measurements."""
    tracker: Filter = context.settings
    estimates = tracker.estimate(
        read_table(Estimates, [context.inputs], "measured/prior"),
        read_table(RadarStates, [context.inputs], "measured/radar"),
        read_table(OpticalDirections, [context.inputs], "measured/optical"),
    )
    return Output(
        to_fields("estimate", estimates), {"lost_tracks": int(is_track_lost(estimates).sum())}
    )
