# One rendering, six versions, and a table and plot of F1 against SNR:
#
#     orbitsynth sweep examples/noise_sweep.yaml
#
# Only the first point renders. The others add noise to its stored radiance.
kind: sequences
out: ../data/noise  # relative to this file
preset: paper
set: {count: 20}  # some 40 events; a verdict needs 30
grid:
  snr_db: [30, 25, 20, 15, 10, 5]
