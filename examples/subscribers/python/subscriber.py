"""Prints each decision: python subscriber.py 127.0.0.1:9092"""

import sys

from sluicegate.client import Verdict, subscribe

for decision in subscribe(sys.argv[1], group="example-python"):
    print(decision.id, Verdict.Name(decision.verdict), decision.policy, flush=True)
