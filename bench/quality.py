"""Runs a template on labelled notes, and says how good its cards are. `bench/quality` starts it."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from scoring import Card, Labelled, Score, names, read_labelled, score

LOOP = "quality"
KNOBS = {"max_cards": "1000", "max_pending": "1000", "timeout": "12h"}
USED_UP = ("dropped", "handled", "set_aside", "lapsed")
MOST_IDLE_RUNS = 3
# With no account of items, a good run is taken for progress. A loop with no gate would never end.
MOST_UNACCOUNTED_RUNS = 30
Json = dict[str, Any]


def users_config() -> Path:
    """Where loopvault itself would look."""
    if home := os.environ.get("LOOPVAULT_HOME", "").strip():
        return Path(home).expanduser() / "config.toml"
    base = Path(os.environ.get("XDG_CONFIG_HOME", ""))
    return (base if base.is_absolute() else Path.home() / ".config") / "loopvault/config.toml"


class Trial:
    """A vault with one loop, and a config and a state folder of its own."""

    def __init__(self, binary: Path, folder: Path) -> None:
        self.binary, self.vault, self.home = binary, folder / "vault", folder / "home"
        self.loop = self.vault / "Loops" / LOOP

    def set_up(self, notes: dict[str, str], model: str, template: str, more_config: str = "") -> None:
        self.home.mkdir(mode=0o700, parents=True)
        if users_config().exists():
            shutil.copyfile(users_config(), self.home / "config.toml")
        with (self.home / "config.toml").open("a", encoding="utf-8") as config:
            config.write(more_config)
        for path, text in notes.items():
            (self.vault / path).parent.mkdir(parents=True, exist_ok=True)
            (self.vault / path).write_text(text, encoding="utf-8")
        self.command("init", str(self.vault), "--model", model)
        # The config is the user's, so every card would reach their phone. Delivery does not heed `--set`.
        settings = self.vault / "loopvault.md"
        text = settings.read_text(encoding="utf-8")
        settings.write_text(text.replace("---\n", "---\nnotify_on: never\n", 1), encoding="utf-8")
        self.command("new", LOOP, "--template", template)

    def command(self, *words: str) -> Json:
        """What it prints is returned, even for a failed run. Its progress goes to our stderr."""
        ran = subprocess.run(
            [self.binary, *words, "--json"],
            env={**os.environ, "LOOPVAULT_HOME": str(self.home), "LOOPVAULT_VAULT": str(self.vault)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            check=False,
        )
        try:
            printed: Json = json.loads(ran.stdout)
        except ValueError:
            raise SystemExit(f"`{words[0]}` ended with {ran.returncode}, and printed no JSON") from None
        if error := printed.get("error"):
            raise SystemExit(f"`{words[0]}` failed: {error['message']}\n{error.get('fix') or ''}".strip())
        return printed

    def cards(self) -> list[Card]:
        return [read_record(file) for file in sorted(self.loop.glob("records/*.md"))]

    def model_calls(self) -> int:
        receipts = (file.read_text(encoding="utf-8") for file in self.loop.glob("runs/*/receipt.md"))
        return sum(int(laps[1]) for text in receipts if (laps := re.search(r"(?m)^laps: (\d+)", text)))


def record_data(file: Path) -> Json:
    unfolded = re.sub(r"(?m)^> ?", "", file.read_text(encoding="utf-8"))
    blocks = re.findall(r"(?ms)^(`{3,})json\n(.*?)^\1$", unfolded)
    if not blocks:
        raise SystemExit(f"{file} has no JSON")
    data: Json = json.loads(blocks[-1][1])
    return data


def read_record(file: Path) -> Card:
    data = record_data(file)
    evidence = (data.get("evidence") or [{}])[0]
    return Card(
        evidence.get("source", ""), evidence.get("quote", ""), data["title"], data.get("action") or ""
    )


@dataclass
class Effort:
    """The sum of a trial's runs."""

    runs: int = 0
    tokens: int = 0
    seconds: float = 0
    items: Counter[str] = field(default_factory=Counter)
    """Empty if the binary or the template gives no account of items."""
    gave_up: str = ""

    def add(self, run: Json, seconds: float) -> None:
        self.runs += 1
        self.tokens += run.get("tokens") or 0
        self.seconds += seconds
        if items := run.get("items"):
            self.items.update(items)
            self.items["waiting"] = items["waiting"]


def is_last(run: Json) -> bool:
    items = run.get("items")
    if run["status"] == "skipped":
        return not (items and items["waiting"]) and not (run["reason"] or "").startswith("backing off")
    return bool(run["status"] == "ok" and items and not items["waiting"])


def made_progress(run: Json) -> bool:
    items = run.get("items")
    return any(items[state] for state in USED_UP) if items else run["status"] == "ok"


def outcome(run: Json) -> str:
    why = ". ".join(filter(None, (run["reason"], run.get("fix"))))
    return f"{run['status']}: {why}" if why else str(run["status"])


def run_to_the_end(trial: Trial, knobs: dict[str, str]) -> Effort:
    settings = [word for key, value in knobs.items() for word in ("--set", f"{key}={value}")]
    effort, idle = Effort(), 0
    while not effort.gave_up:
        print(f"Run {effort.runs + 1} starts", file=sys.stderr)
        started = time.monotonic()
        run = trial.command("run", LOOP, *settings)
        effort.add(run, time.monotonic() - started)
        waiting = f", {effort.items['waiting']} items wait" if effort.items else ""
        print(f"  {outcome(run)} ({len(run['cards'])} cards{waiting})", file=sys.stderr)
        for remark in run.get("remarks") or []:
            print(f"  {remark}", file=sys.stderr)
        idle = 0 if made_progress(run) else idle + 1
        if effort.runs == 1 and run["status"] == "skipped":
            effort.gave_up = f"The loop read no note. Its first run was {outcome(run)}"
        elif is_last(run):
            break
        elif idle == MOST_IDLE_RUNS:
            effort.gave_up = (
                f"Gave up after {idle} runs in a row with no progress. The last was {outcome(run)}"
            )
        elif not effort.items and effort.runs == MOST_UNACCOUNTED_RUNS:
            effort.gave_up = f"Gave up after {effort.runs} runs: the loop does not use up its input."
    return effort


def share(part: int, whole: int) -> str:
    return f"{part / whole:.2f} ({part} of {whole})" if whole else "n/a (0 of 0)"


def print_figures(result: Score, effort: Effort, calls: int) -> None:
    items = ", ".join(f"{effort.items[state]} {state}" for state in ("new", *USED_UP, "waiting"))
    figures = {
        "Items": items if effort.items else "not reported",
        "Recall": share(*result.recall()),
        "Precision": share(*result.precision()),
        "Person named": share(*result.naming(lambda promise: promise.who)),
        "Date named": share(*result.naming(lambda promise: promise.when)),
        "Tokens": f"{effort.tokens:,}",
        "Model calls": f"{calls:,}",
        "Runs": f"{effort.runs:,}",
        "Wall time": f"{effort.seconds:,.1f} s",
    }
    for name, value in figures.items():
        print(f"{name:<14}{value}")


def print_list(heading: str, entries: Sequence[Sequence[str]]) -> None:
    print(f"\n{heading} ({len(entries)})")
    for lines in entries:
        print("- " + "\n    ".join(" ".join(line.split()) for line in lines))


def print_cards(result: Score) -> None:
    def lines(card: Card) -> list[str]:
        return [f"{card.note}: {card.quote}", f"title: {card.title}", f"action: {card.action}"]

    def lacks(card: Card, *labels: str) -> list[str]:
        return [f"lacks: {label}" for label in labels if not names(card, label)]

    repeats = [[*lines(card), "a second card for its promise"] for card in result.repeats]
    right = [lines(card) + lacks(card, promise.who, promise.when) for promise, card in result.right]
    print_list("Missed promises", [[f"{promise.note}: {promise.sentence}"] for promise in result.missed])
    print_list("Wrong cards", [*map(lines, result.wrong), *repeats])
    print_list("Right cards", right)


def measure(given: argparse.Namespace, labelled: Labelled, folder: Path) -> None:
    trial = Trial(given.binary, folder)
    trial.set_up(labelled.notes, given.model, given.template)
    effort = run_to_the_end(trial, KNOBS | dict(given.set))
    # What an unfinished trial found may have taken hours, so it is shown too.
    if effort.tokens or not effort.gave_up:
        result = score(labelled.promises, trial.cards())
        unfinished = " (UNFINISHED)" if effort.gave_up else ""
        print(f"{given.template} with {given.model} on {given.notes.name}{unfinished}\n")
        print_figures(result, effort, trial.model_calls())
        print_cards(result)
    if effort.gave_up:
        raise SystemExit(effort.gave_up)


def arguments() -> argparse.Namespace:
    def notes(text: str) -> Path:
        return Path(__file__).parent / f"promises/{text}.txt" if text in ("tune", "report") else Path(text)

    def path(text: str) -> Path:
        return Path(text).resolve()

    def knob(text: str) -> tuple[str, str]:
        key, equals, value = text.partition("=")
        if not (key and equals):
            raise argparse.ArgumentTypeError(f"{text} is not KEY=VALUE")
        return key, value

    parser = argparse.ArgumentParser(prog="bench/quality", allow_abbrev=False)
    add = parser.add_argument
    add("--model", required=True, metavar="PROVIDER/MODEL")
    add("--notes", type=notes, default="report", metavar="tune|report|FILE", help="otherwise report")
    add("--template", default="follow-ups", metavar="NAME", help="otherwise follow-ups")
    add("--binary", type=path, metavar="PATH", help="otherwise the release binary is built")
    add("--set", type=knob, action="append", default=[], metavar="KEY=VALUE", help="a knob for every run")
    add("--keep", type=path, metavar="DIR", help="a new or empty folder for the vault, config and state")
    given = parser.parse_args()
    if given.binary is None:
        parser.error("start this with bench/quality, or give --binary")
    if given.keep and any(given.keep.glob("*")):
        parser.error(f"{given.keep} is not empty")
    return given


def main() -> None:
    given = arguments()
    try:
        labelled = read_labelled(given.notes)
        with tempfile.TemporaryDirectory(prefix="loopvault-quality-") as scratch:
            measure(given, labelled, given.keep or Path(scratch))
    except (OSError, UnicodeError) as error:
        raise SystemExit(str(error)) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None


if __name__ == "__main__":
    main()
