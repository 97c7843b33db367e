"""lleaves, in its own environment: it needs an older llvmlite than Vedette does.

It saves its scores, and then takes one turn for each line that it reads.
"""

import json
import sys

import lleaves
import numpy as np

from benchmarks.harness.timing import scoring

trees, trees_per_block = sys.argv[1:]
rows, model = np.load("rows.npy"), lleaves.Model(trees)
model.compile(f"{trees}-{trees_per_block}.o", use_fp64=False, fblocksize=int(trees_per_block))
np.save("scores.npy", model.predict(rows))
print("ready", flush=True)
for count in sys.stdin:
    turn = scoring(lambda rows: model.predict(rows, n_jobs=1), rows, int(count))
    print(json.dumps(turn()), flush=True)
