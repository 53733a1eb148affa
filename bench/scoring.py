"""Notes with labelled promises, and the scoring of cards against them.

In a labelled file, `=== Folder/Note.md` starts a note, and `⟦sentence¦who¦when⟧` marks a promise.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

LABEL = re.compile("⟦([^⟦¦⟧]+)¦([^⟦¦⟧]*)¦([^⟦¦⟧]*)⟧")
WIKILINK = re.compile(r"\[\[(?:[^\]|]*\|)?([^\]]*)\]\]")
LINK = re.compile(r"\[([^\]]*)\]\([^)]*\)")


@dataclass(frozen=True, eq=False)
class Promise:
    note: str
    sentence: str
    who: str
    when: str


@dataclass(frozen=True, eq=False)
class Card:
    note: str
    quote: str
    title: str
    action: str


@dataclass(frozen=True)
class Labelled:
    notes: dict[str, str]
    """Each note's Markdown, without the labels, by its path."""
    promises: list[Promise]


@dataclass(frozen=True)
class Score:
    right: list[tuple[Promise, Card]]
    missed: list[Promise]
    wrong: list[Card]
    repeats: list[Card]
    """Second cards for a promise. They count as wrong."""

    def recall(self) -> tuple[int, int]:
        return len(self.right), len(self.right) + len(self.missed)

    def precision(self) -> tuple[int, int]:
        return len(self.right), len(self.right) + len(self.wrong) + len(self.repeats)

    def naming(self, label: Callable[[Promise], str]) -> tuple[int, int]:
        """How many right cards name the label, of those whose promise has one."""
        named = [names(card, label(promise)) for promise, card in self.right if label(promise)]
        return sum(named), len(named)


def read_labelled(file: Path) -> Labelled:
    notes: dict[str, str] = {}
    promises: list[Promise] = []
    note = ""
    for number, line in enumerate(file.read_text(encoding="utf-8-sig").splitlines(), 1):
        place, plain = f"{file}:{number}", LABEL.sub(r"\1", line)
        if line.startswith("=== "):
            path = PurePosixPath(line.removeprefix("=== ").strip())
            note = str(path)
            if path.is_absolute() or ".." in path.parts or path.suffix != ".md" or note in notes:
                raise SystemExit(f"{place}: a note needs a path of its own in the vault, ending in .md")
            notes[note] = ""
        elif re.search("[⟦¦⟧]", plain):
            raise SystemExit(f"{place}: write a promise on one line, as ⟦sentence¦who¦when⟧")
        elif note:
            notes[note] += plain + "\n"
            promises += [Promise(note, *parts) for parts in LABEL.findall(line)]
        elif line.strip():
            raise SystemExit(f"{place}: start a note first, with `=== Folder/Note.md`")
    if not notes:
        raise SystemExit(f"{file} has no notes")
    return Labelled(notes, promises)


def words(text: str) -> list[str]:
    """The text as it reads, without markup, case or punctuation."""
    text = LINK.sub(r"\1", WIKILINK.sub(r"\1", text))
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold())


def overlaps(card: Card, promise: Promise) -> bool:
    quote, sentence = "".join(words(card.quote)), "".join(words(promise.sentence))
    return card.note == promise.note and bool(quote) and (quote in sentence or sentence in quote)


def names(card: Card, label: str) -> bool:
    """Whether each word of the label is in the card's title or action."""
    text = " ".join(words(card.title) + words(card.action))
    # Not \b, which finds no word's edge in a script that is written without spaces.
    return all(re.search(f"(?<![a-z0-9]){re.escape(word)}(?![a-z0-9])", text) for word in words(label))


def score(promises: Sequence[Promise], cards: Sequence[Card]) -> Score:
    """Pairs each promise with one card at most."""
    candidates = {card: [promise for promise in promises if overlaps(card, promise)] for card in cards}
    found: dict[Promise, Card] = {}
    wrong, repeats = [], []
    # A quote that spans several promises chooses last, so that it takes none from a card with no other.
    for card in sorted(cards, key=lambda card: len(candidates[card])):
        if free := [promise for promise in candidates[card] if promise not in found]:
            found[free[0]] = card
        elif candidates[card]:
            repeats.append(card)
        else:
            wrong.append(card)
    right = [(promise, found[promise]) for promise in promises if promise in found]
    return Score(right, [promise for promise in promises if promise not in found], wrong, repeats)
