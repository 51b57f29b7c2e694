"""How well and how fast `diagnose` groups failures with no model: `python -m benchmarks.diagnosis`.

A model wrote the kinds of failure below, so the labels are model-labelled. Never tune on `HELD_OUT`.
"""

import argparse
import json
import os
import random
import shutil
import tempfile
import time
import uuid
from pathlib import Path
from statistics import mean, median
from typing import Literal

import numpy as np
from scipy.optimize import linear_sum_assignment

import gepa_terminus as gt
from benchmarks.report import MadeUpAgent, write_harbor_run
from benchmarks.tables import Rows, publish
from gepa_terminus.report import load_report

type Place = Literal["output", "waiting", "test", "loop"]
type Kinds = dict[str, tuple[Place, str]]
"""Where each kind shows, and the ways in which programs word it, with a bar between them."""

# fmt: off
TUNING: Kinds = {
    "open quote": ("waiting", "> EOF\n> ls\n>|> cat {file}\n>"),
    "editor": ("waiting", "~\n~\n-- INSERT --     {n},1   All|^G Help  ^O Write Out\n^X Exit  ^R Read File"),
    "pager": ("waiting", "    Add {word}\n:|    Fix {word}\n(END)|{word}\n--More--(4%)"),
    "loop": ("loop", "curl -s localhost:{n}|sleep 5; ls {file}"),
    "no program": ("output", "bash: {word}: command not found|sh: 1: {word}: not found"),
    "no module": ("output", "ModuleNotFoundError: No module named '{word}'"
        "|Error: Cannot find module '{word}'"),
    "permission": ("output", "bash: {file}: Permission denied"
        "|Error: EACCES: permission denied, open '{file}'"),
    "bad option": ("output", "{word}: unrecognized option '--{word}'|{word}: error: unknown option `{word}'"),
    "no output": ("test", "AssertionError: {file} does not exist|AssertionError: {file} was not created"),
    "wrong value": ("test", "assert {n} == 7|AssertionError: Expected '{word}', but got '{n}'"),
    "unsorted": ("test", "AssertionError: rows are not sorted by {word}"
        "|AssertionError: {file} must be sorted"),
    "full disk": ("output", "cp: error writing '{file}': No space left on device"
        "|OSError: [Errno 28] No space left on device|npm ERR! code ENOSPC"),
    "port taken": ("output", "nginx: [emerg] bind() to 0.0.0.0:{n} failed (98: Address already in use)"
        "|Error: listen EADDRINUSE: address already in use :::{n}"
        "|OSError: [Errno 98] Address already in use"),
    "no DNS": ("output", "curl: (6) Could not resolve host: {word}.org"
        "|fatal: unable to access 'https://{word}.org/x.git/': Could not resolve host: {word}.org"
        "|E: Failed to fetch http://{word}.org/InRelease  Temporary failure resolving '{word}.org'"),
    "certificate": ("output", "curl: (60) SSL certificate problem: self-signed certificate"
        "|ssl.SSLCertVerificationError: [SSL: CERTIFICATE_VERIFY_FAILED] certificate verify failed"
        "|ERROR: cannot verify {word}.org's certificate, issued by 'CN={word}'"),
    "merge conflict": ("output", "CONFLICT (content): Merge conflict in {file}\n"
        "Automatic merge failed; fix conflicts and then commit the result."
        "|error: Merging is not possible because you have unmerged files.\n"
        "fatal: Exiting because of an unresolved conflict."),
    "linker": ("output", "main.c:(.text+0x{n}): undefined reference to `{word}'\n"
        "collect2: error: ld returned 1 exit status"
        "|/usr/bin/ld: {word}.o: undefined reference to `{word}_init'\n"
        "collect2: error: ld returned 1 exit status\nmake: *** [Makefile:{n}: all] Error 1"),
    "segfault": ("output", "Segmentation fault (core dumped)"
        "|{file}: line 3: {n} Segmentation fault  ./{word}"),
    "memory": ("output", "MemoryError|fatal error: runtime: out of memory"
        "|RuntimeError: CUDA out of memory. Tried to allocate {n} MiB"),
    "locked database": ("output", "sqlite3.OperationalError: database is locked"
        "|Error: stepping, database is locked (5)"),
    "system pip": ("output", "error: externally-managed-environment\n"
        "\nThis environment is externally managed\n"
        "hint: See PEP 668 for the detailed specification."),
    "password": ("waiting", "{word}@host's password:|[sudo] password for {word}:"
        "|Enter passphrase for {file}:"),
    "two-step loop": ("loop", "service {word} restart\0service {word} status|git stash\0git stash pop"),
    "server gone": ("test", "ConnectionRefusedError: [Errno 111] Connection refused"
        "|requests.exceptions.ConnectionError: HTTPConnectionPool(host='localhost', port={n}): Max retries "
        "exceeded with url: /{word} (Caused by NewConnectionError('[Errno 111] Connection refused'))"),
    "bad JSON": ("test", "json.decoder.JSONDecodeError: Expecting value: line 1 column {n} (char 0)"
        "|json.decoder.JSONDecodeError: Extra data: line {n} column 1|Failed: {file} is not valid JSON"),
    "too slow": ("test", "AssertionError: {word} is too slow: {n} ms|AssertionError: Too slow, took {n}s"
        "|AssertionError: The {word} query is slower than the reference"),
    "input changed": ("test", "AssertionError: {file} was modified"
        "|AssertionError: The input file {file} must not be modified"
        "|AssertionError: {word} has been changed"),
}
HELD_OUT: Kinds = {
    "read-only disk": ("output", "touch: cannot touch '{file}': Read-only file system"
        "|OSError: [Errno 30] Read-only file system: '{file}'|Error: EROFS: read-only file system, mkdir"),
    "bad archive": ("output", "gzip: stdin: not in gzip format\ntar: Child returned status 1\n"
        "tar: Error is not recoverable: exiting now|tarfile.ReadError: not a gzip file"
        "|gzip.BadGzipFile: Not a gzipped file (b'PK')"),
    "version conflict": ("output", "ERROR: Cannot install {word}==1.{n} because these package versions have "
        "conflicting dependencies.|npm ERR! ERESOLVE unable to resolve dependency tree"
        "|The following packages have unmet dependencies:\nE: Unable to correct problems, you have held "
        "broken packages."),
    "apt lock": ("output", "E: Could not get lock /var/lib/dpkg/lock-frontend. It is held by process {n}"
        "|dpkg: error: dpkg frontend lock was locked by another process with pid {n}"),
    "git identity": ("output", "Author identity unknown\n\n*** Please tell me who you are.\n\n"
        "fatal: unable to auto-detect email address (got 'root@{word}.(none)')"),
    "no systemd": ("output", "System has not been booted with systemd as init system (PID 1). Can't operate."
        "\nFailed to connect to bus: Host is down|Failed to connect to bus: No medium found"),
    "recursion": ("output", "RecursionError: maximum recursion depth exceeded"
        "|RecursionError: maximum recursion depth exceeded in comparison"
        "|RangeError: Maximum call stack size exceeded"),
    "bad login": ("output", "psql: error: FATAL:  password authentication failed for user \"{word}\""
        "|fatal: Authentication failed for 'https://{word}.org/x.git/'"
        "|redis.exceptions.AuthenticationError: Authentication required."),
    "tensor shapes": ("output", "RuntimeError: mat1 and mat2 shapes cannot be multiplied ({n}x4 and 8x2)"
        "|ValueError: operands could not be broadcast together with shapes ({n},) (3,)"
        "|ValueError: shapes ({n},3) and (4,2) not aligned: 3 (dim 1) != 4 (dim 0)"),
    "no display": ("output", "Error: Can't open display: :0|qt.qpa.xcb: could not connect to display"
        "|_tkinter.TclError: no display name and no $DISPLAY environment variable"),
    "no table": ("output", "sqlite3.OperationalError: no such table: {word}"
        "|Error: in prepare, no such table: {word}"),
    "confirmation": ("waiting", "Do you want to continue? [Y/n]|Overwrite (y/n)?|Proceed ([y]/n)?"),
    "encoding": ("test", "UnicodeDecodeError: 'utf-8' codec can't decode byte 0x{n} in position 4: invalid "
        "start byte|UnicodeEncodeError: 'ascii' codec can't encode character in position {n}"),
    "not executable": ("test", "AssertionError: {file} is not executable"
        "|AssertionError: The script {file} should have executable permissions"),
    "low accuracy": ("test", "AssertionError: Accuracy 0.{n} is below the threshold 0.95"
        "|AssertionError: Model accuracy too low: 0.{n}|AssertionError: accuracy must be at least 0.9"),
    "leftovers": ("test", "AssertionError: Temporary files were left behind: {file}"
        "|AssertionError: temporary file {file} was not removed|AssertionError: Unexpected files in /app"),
}
# fmt: on
_WORDS = "ledger orbit parser quota relay shard tensor vault widget yarn atlas beacon cipher dune"
_CONSEQUENCES = "AssertionError: {file} does not exist|assert {n} == 0|AssertionError: {word} did not succeed"
_ERRORS = [TUNING[kind][1] for kind in ("no program", "no module", "permission", "bad option")]
_PROMPT = "root@3f2a:/app# "
_TRIALS_OF_A_KIND = 20
_SEEDS = 5
_DISTINCT_TRIALS = 50


def planted(place: Place, texts: str, rng: random.Random) -> gt.Trial:
    """A failure of one kind on one of 80 tasks, among errors that the agent overcame and harmless turns."""

    def say(choices: str) -> str:
        file = f"/app/{rng.choice(_WORDS.split())}.{rng.choice(['txt', 'csv', 'sh'])}"
        return rng.choice(choices.split("|")).format(
            word=rng.choice(_WORDS.split()), file=file, n=rng.randint(10, 9999)
        )

    def work() -> list[tuple[str, str]]:
        command = say("python {word}.py {n}|make {word}{n}|./{word} {file}")
        look = say("cat {word}.py"), say("try:\n    {word}()\nexcept OSError:\n    print('Error: failed')")
        overcome = [(command, say(rng.choice(_ERRORS))), (say("./setup {word}"), ""), (command, "ok")]
        return rng.choice([[look], [(command, say("{n} rows|0 errors, {n} passed"))], overcome])

    turns = [turn for _ in range(rng.randint(2, 8)) for turn in work()]
    if place == "output":
        turns += [(say("./run {word}|make {word}"), say(texts))] * rng.randint(1, 2)
        after = [("ls", say("{word}.py")), (say("echo {n} > {file}"), ""), ("pwd", "/app")]
        turns += rng.sample(after, rng.randint(0, 3))
    elif place == "loop":
        turns += [(command, "") for command in say(texts).split("\0")] * rng.randint(5, 12)
    screens = [(command, f"{_PROMPT}{command}\n{output}\n{_PROMPT}") for command, output in turns]
    if place == "waiting":
        screen = say(texts)
        screens += [(say("./{word} {n}"), screen) for _ in range(rng.randint(1, 4))]
    messages = [{"role": "user", "content": "Do the task."}]
    for command, screen in screens:
        messages += [{"role": "assistant", "content": command}, {"role": "user", "content": screen}]
    causes = ["wrong_answer"] * (8 if place in ("output", "test") else 1) + ["timeout", "turn_limit"]
    return gt.Trial(
        task_id=f"task-{rng.randrange(80)}",
        cause=rng.choice(causes),
        checks=[
            gt.Check(name="test", passed=False, message=say(texts if place == "test" else _CONSEQUENCES))
        ],
        transcript=gt.Transcript(messages=messages, actions=[command for command, _ in screens]),
    )


def shares_with_their_kind(kinds: Kinds, seed: int) -> dict[str, float]:
    """Each kind may claim one pattern and each pattern one kind, so both splitting and merging lose."""
    rng = random.Random(seed)
    trials = [(row, planted(*kind, rng)) for row, kind in enumerate([*kinds.values()] * _TRIALS_OF_A_KIND)]
    rng.shuffle(trials)
    row_of = {id(trial): row % len(kinds) for row, trial in trials}
    patterns = gt.diagnose(trial for _, trial in trials).patterns
    counts = np.zeros((len(kinds), max(len(patterns), len(kinds))))
    for column, pattern in enumerate(patterns):
        for trial in pattern.trials:
            counts[row_of[id(trial)], column] += 1
    return dict(
        zip(kinds, counts[linear_sum_assignment(counts, maximize=True)] / _TRIALS_OF_A_KIND, strict=True)
    )


def accuracy(scored: Kinds) -> Rows:
    runs = [shares_with_their_kind(TUNING | scored, seed) for seed in range(_SEEDS)]
    shares = {kind: [run[kind] for run in runs] for kind in scored}
    shares["all"] = [mean(run[kind] for kind in scored) for run in runs]
    return [
        {
            "kind": kind,
            "with their kind": f"{mean(seeds):.1%}",
            "seeds": f"{min(seeds):.0%} to {max(seeds):.0%}",
        }
        for kind, seeds in shares.items()
    ]


def fill_job(folder: Path, n_trials: int) -> None:
    """A Harbor job in which every trial failed, so that every transcript has to be read."""
    agent = MadeUpAgent()
    for number in range(_DISTINCT_TRIALS):
        write_harbor_run(folder / "first" / str(number), agent.attempt("", "task").messages)
    originals = sorted(folder.glob("first/*/*"))
    for number in range(n_trials):
        copy = folder / "job" / f"trial-{number}"
        shutil.copytree(originals[number % _DISTINCT_TRIALS], copy, copy_function=os.link)
        result = json.loads((file := copy / "result.json").read_bytes())
        file.unlink()
        file.write_text(json.dumps(result | {"id": str(uuid.uuid4()), "task_name": f"task-{number // 5}"}))


def speed(n_trials: int) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as scratch:
        fill_job(Path(scratch), n_trials)
        start, used = time.perf_counter(), time.process_time()
        diagnosis = gt.diagnose(trials := load_report(Path(scratch, "job")).trials)
        str(diagnosis)
        used, wall = time.process_time() - used, time.perf_counter() - start
        sizes = [sum(len(message["content"]) for message in trial.messages) for trial in trials[:500]]
    grouped = sum(len(pattern.trials) for pattern in diagnosis.patterns)
    return {
        "failed trials": grouped,
        "median characters": median(sizes),
        "CPU s": f"{used:.1f}",
        "s": f"{wall:.1f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, nargs="*", default=[2000, 20_000], help="The sizes to time.")
    parser.add_argument("--tuning", action="store_true", help="Leave the held-out kinds unseen.")
    args = parser.parse_args()
    tables = {"Tuning kinds": accuracy(TUNING)}
    if not args.tuning:
        tables["Held-out kinds"] = accuracy(HELD_OUT)
    if args.trials:
        tables["Speed"] = [speed(n_trials) for n_trials in args.trials]
    publish("diagnosis", tables)


if __name__ == "__main__":
    main()
