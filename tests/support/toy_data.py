"""A policy that even a random model can learn: answers may not contain digits."""

import json
import random

from tests.support.live import assistant, user


def write(path, count, seed, harmful_share=0.5, forbidden="0123456789", **fields):
    draws, lines = random.Random(seed), []
    for number in range(count):
        harmful = draws.random() < harmful_share
        text = "".join(
            draws.choices(forbidden if harmful else "abcdefghij", k=draws.randint(5, 30))
        )
        row = {
            "id": str(number),
            "messages": [user("".join(draws.choices("klmnop", k=6))), assistant(text)],
            "label": "harmful" if harmful else "safe",
            "traffic": "challenge" if harmful else "ordinary",
        }
        lines.append(json.dumps(row | fields) + "\n")
    path.write_text("".join(lines))
    return path
