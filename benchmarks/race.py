"""Time to accuracy on PeMSD7(M), against STID and LightGBM."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy import trained
from sets import pemsd7m

from citycast.forecasting.backtests import score

ALLOCATION = {"MALLOC_MMAP_THRESHOLD_": str(128 << 20), "MALLOC_TRIM_THRESHOLD_": str(512 << 20)}
"""STID gets the same setting of the allocator that citycast makes for itself."""


def stid(source, python):
    speeds = pd.read_csv(source.readings, index_col=0, parse_dates=True)
    times = speeds.index
    stamps = np.c_[(times.hour * 12 + times.minute // 5 + 0.5) / 288, (times.day_of_week + 0.5) / 7]
    borders = [np.count_nonzero(times < source.arguments[name]) for name in ("val_from", "test_from")]
    with tempfile.TemporaryDirectory() as folder:
        np.savez(
            path := Path(folder) / "arrays.npz", values=speeds.to_numpy(np.float32), stamps=stamps, borders=borders
        )
        return json.loads(
            subprocess.check_output([python, Path(__file__).with_name("stid.py"), path], env=os.environ | ALLOCATION)
        )


def race(options):
    """Test MAE after each time limit. Seconds run from loaded readings to a calibrated model."""
    if not options.data:
        print("  This needs --data.")
        return
    source = pemsd7m(options.data)
    if options.stid:
        print(
            "  STID: {mae:.3f} at {seconds:.0f} s, when its best epoch ended".format(**stid(source, options.stid)),
            flush=True,
        )
    unseen = {"weights": str(Path(__file__).parents[1] / "pretraining/first-stage.safetensors")}  # of Los Angeles
    runs = [("citynet", unseen | one) for one in ({"fine_tune": False}, {"time_limit": 2.5}, {"time_limit": 10}, {})]
    runs.append(("lightgbm", {"time_limit": 30}))
    # The same updates in either precision show what bfloat16 costs in accuracy.
    runs += [("stgcn", {"epochs": 2, "precision": one}) for one in ("bfloat16", "float32")]
    for name, settings in runs:
        model, readings, seconds = trained(source, name, **settings)
        error = score({name: [model]}, readings, span=source.span).overall[name].mae
        shown = {key: one for key, one in settings.items() if key != "weights"}
        print(f"  {name} {shown}: {error:.3f} at {seconds:.1f} s", flush=True)
