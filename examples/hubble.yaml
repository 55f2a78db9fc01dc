# The parts of hubble.glb from NASA 3D Resources, whose names say nothing of them.
# To use this file, put it beside the model. `orbitsynth inspect hubble.glb` draws the result.
unit: m
parts:
  "*": body
regions:  # the first box that holds a face's centre counts
  - {box: [[2.7, -4, -1], [6, 4, 1]], class: panel}
  - {box: [[-6, -4, -1], [-2.7, 4, 1]], class: panel}
  - {box: [[-1, -1, 2.6], [1, 1.5, 7]], class: antenna}
  - {box: [[-1, -1, -7], [1, 1.5, -2.6]], class: antenna}
  - {box: [[-2.5, 3.3, -3], [2.5, 11, 2.5]], class: optical-load, instance: light shield}
