"""ESA's cascade on given states. `screen.py` runs this with cascade's own Python."""

import json
import sys
import time
from itertools import product

import cascade
import numpy as np

TOLERANCE = 1e-10  # Far looser than its default, and so faster.
TUNING_S = 3600.0
TUNINGS = list(product((45.0, 60.0, 90.0, 120.0, 180.0), (2, 10, 20)))


def main(states_file, duration_s, threshold_km, workers):
    cascade.set_nthreads(int(workers))
    cascade.set_logger_level_err()
    states = np.load(states_file)
    states = np.column_stack([1000 * states, np.zeros(len(states))])
    dynamics = cascade.dynamics.simple_earth(J2=True, C22S22=False, drag=False)

    def run_simulation(until_s, step_s, parallel_steps):
        simulation = cascade.sim(
            states,
            step_s,
            dyn=dynamics,
            conj_thresh=1000 * float(threshold_km),
            min_coll_radius=float("inf"),
            n_par_ct=parallel_steps,
            tol=TOLERANCE,
        )
        start_s = time.perf_counter()
        simulation.propagate_until(until_s)
        return {
            "seconds": time.perf_counter() - start_s,
            "conjunctions": len(simulation.conjunctions),
            "ct_s": step_s,
            "n_par_ct": parallel_steps,
        }

    best = min(TUNINGS, key=lambda tuning: run_simulation(TUNING_S, *tuning)["seconds"])
    runs = [run_simulation(float(duration_s), *best) for _ in range(2)]
    print(json.dumps(min(runs, key=lambda result: result["seconds"])))


if __name__ == "__main__":
    main(*sys.argv[1:])
