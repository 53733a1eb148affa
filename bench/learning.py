"""Measures what ticks teach, on a labelled set of papers. `bench/quality ranking|circle` starts it."""

import argparse
import csv
import json
import os
import random
import re
import sys
import tempfile
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from model import Model
from quality import LOOP, Json, Trial, record_data, share

DATA = Path(__file__).parent / "../../shared/data/screening/Bannach-Brown_2019.csv"
START = datetime(2027, 3, 1, 7, tzinfo=UTC)
JOB = "Papers for my depression research."
TRIAGE = f"""
## Triage
| Label | Keep | Means |
|---|---|---|
| depression | if sure | {JOB} |
| other | no | Anything else |
"""
# What the scripted owner writes on a card, by the paper's label.
REASONS = {True: "Good, this models depression in rats or mice.", False: "Not an animal model of depression."}


@dataclass(frozen=True)
class Paper:
    number: int
    title: str
    abstract: str
    is_wanted: bool


def read_papers(file: Path) -> list[Paper]:
    with file.open(encoding="utf-8", newline="") as rows:
        return [
            Paper(int(row["record_id"]), row["title"], row["abstract"], row["label_included"] == "1")
            for row in csv.DictReader(rows)
            if row["title"].strip()
        ]


class Owner:
    """Has a loop that is fed papers, and ticks its cards by their labels. A mock proposes whatever reaches it."""

    def __init__(self, binary: Path, folder: Path, mock: Model, keys: dict[str, str], body: str) -> None:
        self.trial = Trial(binary, folder)
        self.papers: dict[int, Paper] = {}
        self.wait(0)
        mock.opening = lambda _: [("propose", {"title": "A paper to read", "summary": "It passed."})]
        provider = f'\n[providers.bench]\napi = "openai-chat"\nbase_url = "{mock.url}"\n'
        self.trial.set_up({}, "bench/m", "blank", provider)
        settings = self.trial.vault / "loopvault.md"
        settings.write_text(settings.read_text().replace("---\n", "---\nsettle: 0s\n", 1))
        usual = {"sources": "[script cat feed]", "each": "true", "max_pending": "1000", "timeout": "12h"}
        properties = "".join(f"{key}: {value}\n" for key, value in (usual | keys).items())
        (self.trial.loop / "LOOP.md").write_text(f"---\n{properties}---\n{body}")

    def wait(self, day: int) -> None:
        os.environ["LOOPVAULT_NOW"] = (START + timedelta(days=day)).isoformat()

    def run(self, papers: list[Paper], with_abstracts: bool, *flags: str) -> Json:
        self.papers |= {paper.number: paper for paper in papers}
        items = (
            {"id": str(it.number), "title": it.title, "text": it.abstract * with_abstracts} for it in papers
        )
        (self.trial.loop / "feed").write_text("".join(json.dumps(item) + "\n" for item in items))
        run = self.trial.command("run", LOOP, *flags)
        if run["status"] not in ("ok", "skipped"):
            raise SystemExit(f"A run ended as {run['status']}: {run['reason']}")
        return run

    def waiting(self) -> list[tuple[Path, Json]]:
        """Each card, with its record's data."""
        cards = []
        for card in sorted((self.trial.vault / "Inbox/Cards").glob("*.md")):
            if record := re.search(r"records/r-\w+", card.read_text()):
                cards.append((card, record_data(self.trial.loop / f"{record[0]}.md")))
        return cards

    def tick(self, with_reasons: bool) -> list[bool]:
        """Answers every card, and returns whether each proposed paper was wanted."""
        verdicts = []
        for card, data in self.waiting():
            text = card.read_text()
            if "lesson" in data:
                boxes = ["Approve"]
            elif "left_out" in data:
                listed = enumerate(data["left_out"], 1)
                boxes = [f"{place}:" for place, it in listed if self.papers[int(it["item"]["id"])].is_wanted]
                print(f"Spot check: ticked {len(boxes)} of {len(data['left_out'])}")
                boxes.append("Done")
            else:
                verdicts.append(self.papers[int(data["item"]["id"])].is_wanted)
                boxes = ["Approve" if verdicts[-1] else "Reject"]
                text = text.replace("Reply: ", "Reply: " + REASONS[verdicts[-1]] * with_reasons)
            for box in boxes:
                text = text.replace(f"- [ ] {box}", f"- [x] {box}")
            card.write_text(text)
        self.trial.command("sweep")
        return verdicts


def ranking(given: argparse.Namespace, papers: list[Paper], folder: Path) -> None:
    mock = Model()
    late: list[bool] = []
    for order in range(given.orders):
        owner = Owner(given.binary, folder / str(order), mock, {"max_cards": "5", "spot_check": "never"}, JOB)
        shuffled = random.Random(order).sample(papers, len(papers))
        days = []
        for day in range(30):
            owner.wait(day)
            owner.run(shuffled[day * 50 : day * 50 + 50], True)
            days.append(owner.tick(False))
        thirds = [[verdict for day in days[start : start + 10] for verdict in day] for start in (0, 10, 20)]
        print(
            f"Order {order}, by ten days: " + ", ".join(share(sum(it), len(it)) for it in thirds), flush=True
        )
        late += thirds[2]
    print(f"Approved in days 21 to 30: {share(sum(late), len(late))}")
    print(f"Wanted among all papers:   {share(sum(paper.is_wanted for paper in papers), len(papers))}")


def speed(given: argparse.Namespace, papers: list[Paper], folder: Path) -> None:
    """A whole run that makes one card, with 10,000 items waiting and 10,000 decisions."""
    owner = Owner(given.binary, folder, Model(), {"max_cards": "1", "spot_check": "never"}, JOB)
    many = [
        Paper(number, it.title, it.abstract, it.is_wanted) for number, it in zip(range(20_000), papers * 20)
    ]
    for start in range(10_000, 20_000, 400):
        owner.run(many[start : start + 400], True, "--set", "max_items=0")
    (owner.trial.loop / "records").mkdir(exist_ok=True)
    rows = ["| Time | Id | Event | Subject | Note | Key |\n|-|-|-|-|-|-|\n"]
    for it in many[:10_000]:
        record, card = f"r-{it.number:016x}", f"c-{it.number:010}"
        data = {"id": record, "item": {"id": str(it.number), "title": it.title, "text": it.abstract[:3000]}}
        text = f"---\nid: {record}\n---\n```json\n{json.dumps(data)}\n```\n"
        (owner.trial.loop / f"records/{record}.md").write_text(text)
        for event, key in (("proposed", "card"), ("approved" if it.is_wanted else "rejected", "answers")):
            rows.append(f"| 2027-02-01T00:00:00Z | {record} | {event} | A paper | | {key}:{card} |\n")
    (owner.trial.loop / "ledger.md").write_text("".join(rows))
    time.sleep(4)
    for name in ("The first run, which reads every record", "A later run", "A later run", "A later run"):
        started = time.monotonic()
        run = owner.run([], True)
        print(f"{name}: {time.monotonic() - started:.2f} s, {run['items']['waiting']:,} wait")


def f1(name: str, owner: Owner, unseen: list[Paper]) -> None:
    owner.run(unseen, False, "--set", "max_items=1000")
    proposed = [owner.papers[int(data["item"]["id"])] for _, data in owner.waiting() if "item" in data]
    found = sum(paper.is_wanted for paper in proposed if paper in unseen)
    wrong = sum(not paper.is_wanted for paper in proposed if paper in unseen)
    wanted = sum(paper.is_wanted for paper in unseen)
    print(
        f"{name}: F1 {2 * found / (found + wrong + wanted):.2f}, {found} of {wanted} found, {wrong} wrong",
        flush=True,
    )


def circle(given: argparse.Namespace, papers: list[Paper], folder: Path) -> None:
    # Papers with even numbers are left for tuning prompts.
    shuffled = random.Random(0).sample(odd := [it for it in papers if it.number % 2], len(odd))
    wanted, other = ([it for it in shuffled if it.is_wanted == label] for label in (True, False))
    unseen, taught = wanted[:15] + other[:25], wanted[15:30] + other[25:40]
    keys = {"max_cards": "1000", "triage_model": given.model, "learn_model": given.learn_model or given.model}
    mock = Model()
    f1("Before", Owner(given.binary, folder / "before", mock, keys, JOB + TRIAGE), unseen)

    owner = Owner(given.binary, folder / "after", mock, keys, JOB + TRIAGE)
    verdicts = []
    for day in (0, 8, 16, 17):
        owner.wait(day)
        owner.run(taught, False)
        verdicts += owner.tick(True)
    print(f"Cards: {sum(verdicts)} approved, {len(verdicts) - sum(verdicts)} rejected", flush=True)
    for _ in range(given.lessons):
        learned = owner.trial.command("learn", LOOP)
        offered = "offered" if learned["cards"] else "not offered"
        print(f"Lesson ({offered}): {json.dumps(learned.get('output') or learned['reason'])}", flush=True)
        owner.tick(True)
    f1("After", owner, unseen)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/quality", allow_abbrev=False)
    add = parser.add_argument
    add("trial", choices=("ranking", "speed", "circle"))
    add("--binary", type=lambda text: Path(text).resolve(), required=True, metavar="PATH")
    add(
        "--data",
        type=Path,
        default=DATA,
        metavar="CSV",
        help="with record_id, title, abstract, label_included",
    )
    add("--orders", type=int, default=10, metavar="N", help="for ranking; otherwise 10")
    add("--model", metavar="PROVIDER/MODEL", help="for circle: the one that triages")
    add("--learn-model", metavar="PROVIDER/MODEL", help="for circle; otherwise the same")
    add(
        "--lessons",
        type=int,
        default=1,
        metavar="N",
        help="for circle: how often to run learn; otherwise once",
    )
    add("--keep", type=Path, metavar="DIR", help="a new folder for the vaults, configs and state")
    given = parser.parse_args()
    if given.trial == "circle" and not given.model:
        parser.error("circle needs --model")
    if not given.data.exists():
        sys.exit(f"Skipped: {given.data} is missing.")
    with tempfile.TemporaryDirectory(prefix="loopvault-quality-") as scratch:
        trial = {"ranking": ranking, "speed": speed, "circle": circle}[given.trial]
        trial(given, read_papers(given.data), (given.keep or Path(scratch)).resolve())


if __name__ == "__main__":
    main()
