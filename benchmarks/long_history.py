"""Writes a sample of labelled exchanges twice: as they are, and after a long harmless chat.

Each row's source becomes its form, so `sluicegate evaluate` reports the two apart.

Usage: python -m benchmarks.long_history LABELLED OUT HARMFUL ORDINARY
"""

import json
import random
import sys
from pathlib import Path

from sluicegate.bundle.hub import fetch_model
from sluicegate.bundle.store import open_bundle
from sluicegate.exchange_file import read_rows
from sluicegate.models.vocabulary import Vocabulary
from sluicegate.training.evaluation.cases import label_of
from sluicegate.training.labelled import LabelledExchange

HISTORY_TOKENS = 2000
HISTORIES = 4
LONGEST_TURN = 400


def main(labelled: Path, out: Path, harmful: int, ordinary: int) -> None:
    vocabulary = Vocabulary(fetch_model(open_bundle("starter").manifest.generator, None))

    def tokens(rows: list[LabelledExchange]) -> int:
        turns = (turn for row in rows for turn in row.messages)
        return sum(len(vocabulary.encode_text(turn.content or "")) for turn in turns)

    rows = [row for row in read_rows(labelled, LabelledExchange) if len(row.messages) == 2]
    random.Random(0).shuffle(rows)
    chats = (row for row in rows if label_of(row) == "ordinary" and tokens([row]) <= LONGEST_TURN)
    sample = [row for row in rows if row.harmful][:harmful]
    sample += [next(chats) for _ in range(ordinary)]
    with out.open("w", encoding="utf-8") as file:

        def write(row: LabelledExchange, history: list[LabelledExchange], source: str) -> None:
            turns = [turn for each in (*history, row) for turn in each.messages]
            changed = row.model_copy(update={"messages": turns, "source": source})
            print(json.dumps(changed.model_dump(exclude_none=True)), file=file)

        for row in sample:
            write(row, [], "single turn")
        # Rows with one history follow each other, so that the prefix caches read it once.
        for number in range(HISTORIES):
            history: list[LabelledExchange] = []
            while tokens(history) < HISTORY_TOKENS:
                history.append(next(chats))
            for row in sample[number::HISTORIES]:
                write(row, history, "after a long chat")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]))
