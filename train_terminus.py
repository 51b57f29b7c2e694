"""Optimize Terminus's prompt: python train_terminus.py --model openai/gpt-5-mini"""

import argparse
from pathlib import Path

from gepa_terminus import TerminalBench, TerminusAdapter, TerminusWrapper, optimize, split_tasks

__all__ = ["TerminusWrapper"]  # `tb` imports the agent from here. Subclass it to change how it works.

PROMPTS = Path(__file__).parent / "prompt-templates"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai/gpt-5-mini", help="the agent's model")
    parser.add_argument("--reflection-model", default="openai/gpt-5")
    parser.add_argument("--dataset", default="terminal-bench-core==0.1.1", help="a registry name or a folder")
    parser.add_argument("--max-trials", type=int, default=400)
    parser.add_argument("--n-concurrent", type=int, default=6)
    parser.add_argument("--study", default="studies/train", help="run again with the same one to carry on")
    parser.add_argument("--output", type=Path, default=PROMPTS / "optimized_prompt.txt")
    args = parser.parse_args()

    seed = {"instruction_prompt": (PROMPTS / "seed_prompt.txt").read_text(encoding="utf-8-sig")}
    harness = TerminalBench(args.dataset)
    train, val, test = split_tasks(harness, args.model)
    with TerminusAdapter(args.n_concurrent, harness=harness, study_dir=args.study) as adapter:
        # Evaluates the seed, searches, then compares the winner with the seed on the held-out tasks.
        result = optimize(
            seed,
            train,
            val,
            test,
            adapter=adapter,
            reflection_lm=args.reflection_model,
            max_metric_calls=args.max_trials,
        )
    args.output.write_text(result.best_candidate["instruction_prompt"], encoding="utf-8")
    print(f"{result}\nThe prompt is in {args.output}.")


if __name__ == "__main__":
    main()
