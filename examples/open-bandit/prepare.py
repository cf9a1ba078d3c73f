"""Readies this folder from your download: python prepare.py PATH/TO/zr-obp/obd"""

import argparse
from pathlib import Path

import pandas as pd

HERE = Path(__file__).parent

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("download", type=Path, help="the folder that holds random/ and bts/")
download = parser.parse_args().download

for logger in ("random", "bts"):
    file = download / logger / "men" / "men.csv"
    if not file.is_file():
        parser.error(f"{file} does not exist")
    copy = HERE / f"{logger}_men.csv"
    copy.unlink(missing_ok=True)
    copy.symlink_to(file.absolute())

# The data set has no table of Thompson sampling's probabilities, so its own log stands in.
shown = pd.read_csv(HERE / "bts_men.csv", usecols=["position", "item_id"])
shares = shown.groupby("position")["item_id"].value_counts(normalize=True)
shares.rename("probability").to_csv(HERE / "bts_policy_men.csv")
