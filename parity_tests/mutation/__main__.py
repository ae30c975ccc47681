"""Plant faults in pyimpl one at a time, and count how many `rparity verify` catches."""

from __future__ import annotations

import argparse
import os
from pathlib import Path

# Set before numpy loads: a forked process inherits no threads.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

from parity_tests.mutation import baseline, mutants, tally
from parity_tests.mutation.dependents import Dependents
from parity_tests.mutation.trial import Fate, try_mutant


def main() -> None:
    parser = argparse.ArgumentParser("python -m parity_tests.mutation", description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--mutants", type=int, default=100)
    parser.add_argument("--results", type=Path, help="a run resumes from it; mutants-SEED.jsonl")
    parser.add_argument("--retry", action="store_true", help="try the file's misses again")
    parser.add_argument("--examples", type=int, default=12, help="unrecorded inputs for each pair")
    options = parser.parse_args()
    path = options.results or Path(f"mutants-{options.seed}.jsonl")

    places = mutants.every_place()
    drawn = mutants.draw(places, options.seed, options.mutants)
    findings, labels = tally.read(path), tally.harmless_labels()

    def outcome(mutant: mutants.Mutant) -> str:
        return tally.outcome(mutant, findings[mutant.id], labels)

    pending = [
        mutant
        for mutant in drawn
        if mutant.id not in findings or (options.retry and outcome(mutant).startswith("missed"))
    ]
    print(f"{len(drawn)} of {len(places):,} places drawn; {len(pending)} to try", flush=True)
    if pending:
        unmutated, dependents = baseline.survey((), options.examples), Dependents()
        for mutant in pending:
            findings[mutant.id] = try_mutant(mutant, dependents.of(mutant), unmutated)
            tally.append(path, mutant, findings[mutant.id])
    for mutant in drawn:
        finding = findings[mutant.id]
        if finding.fate is Fate.SURVIVES:
            print(f"{mutant}\n    {outcome(mutant)} {finding.evidence}")
    print(tally.summary([outcome(mutant) for mutant in drawn]))


if __name__ == "__main__":
    main()
