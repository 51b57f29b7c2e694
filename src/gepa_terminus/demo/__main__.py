import argparse
import logging
import time
from pathlib import Path

from gepa_terminus.demo.run import run_demo

parser = argparse.ArgumentParser()
parser.add_argument("--model")
parser.add_argument("--harness", choices=["tb", "harbor"], default="tb")
args = parser.parse_args()
logging.basicConfig(format="%(message)s")
for name in ("search", "rollouts"):
    logging.getLogger(f"gepa_terminus.{name}").setLevel(logging.INFO)
run_demo(Path("runs", time.strftime("demo-%Y%m%d-%H%M%S")), model=args.model, harness=args.harness)
