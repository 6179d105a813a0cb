# A shelf on a table, for the demo arm. Sizes are full sides, in metres.
margin: 0.005
objects:
  table: {box: [1.4, 1.0, 0.04], xyz: [0.25, 0, -0.02]}
  back: {box: [0.02, 0.8, 0.8], xyz: [0.81, 0, 0.4]}
  lower board: {box: [0.35, 0.8, 0.02], xyz: [0.625, 0, 0.25]}
  upper board: {box: [0.35, 0.8, 0.02], xyz: [0.625, 0, 0.52]}
  top: {box: [0.35, 0.8, 0.02], xyz: [0.625, 0, 0.79]}
  can: {cylinder: {radius: 0.035, length: 0.12}, xyz: [0.74, 0, 0.32]}
