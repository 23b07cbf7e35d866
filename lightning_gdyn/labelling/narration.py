"""A labelling's findings in plain words, for the terminal and the report alike."""

import logging
import math

import pandas as pd

from lightning_gdyn.labelling.fitting import Outcome
from lightning_gdyn.runtime.output import as_lines

log = logging.getLogger(__name__)

SHOWN_CONTRADICTIONS = 5
# A source of less weight is not named.
LEAST_SHARE = 0.02


def announce(outcome: Outcome, doubts: pd.DataFrame) -> None:
    """Log what carried the predictions, which labels to check, and what to expect."""
    fitted, summary, model = outcome.fitted, outcome.summary, outcome.labelling
    if used := [member for member in fitted.members if member.weight]:
        log.info(f"Blended {len(used)} of the {len(fitted.members)} models that were tried:")
        log.info("  weight  held-out score  member")
        for member in used:
            log.info(f"  {member.weight:6.0%}  {shown(member.score):>14}  {member.name}")
    if fitted.left_out:
        log.info(f"A larger --budget would also try: {'; '.join(fitted.left_out)}.")
    if len(doubts):
        log.info(f"The given labels that the graph contradicts most:\n{as_lines(doubts[:SHOWN_CONTRADICTIONS])}")
    is_asked = model.notes["settings"]["positive"] is not None or summary["threshold"] is not None
    if summary["cut_offs"] and (is_asked or outcome.assessment.has_rare_class):
        log.info(f"{threshold_sentence(outcome)}\n{as_lines(pd.DataFrame(summary['cut_offs']))}")
    for sentence in findings(outcome):
        log.log(logging.WARNING if sentence == summary["caveat"] else logging.INFO, sentence)


def findings(outcome: Outcome) -> list[str]:
    """What carried the predictions, what an update changed, and what to expect."""
    summary, assessment = outcome.summary, outcome.assessment
    shares = [f"{source} ({share:.0%})" for source, share in summary["sources"].items() if share >= LEAST_SHARE]
    has_skill = any(each.beats_guessing for each in assessment.expected) or not assessment.expected
    if shares and has_skill:
        sentences = [f"The predictions rest on {' and '.join(filter(None, [', '.join(shares[:-1]), shares[-1]]))}."]
    else:
        sentences = ["Nothing in the graph or the columns was shown to predict these labels."]
    if update := summary.get("update"):
        sentences.append(
            f"With {update['new_nodes']:,} new nodes and {update['new_labels']:,} new labels, {update['changed']:,} "
            f"of {update['compared']:,} earlier predictions changed."
        )
        if update["earlier_score"] is not None:
            sentences.append(
                f"On the new labels the earlier model's {update['metric']} was {shown(update['earlier_score'])}."
            )
    expected = [each.sentence(assessment.subject) for each in assessment.expected]
    return [*sentences, *filter(None, [summary["caveat"]]), *expected]


def threshold_sentence(outcome: Outcome) -> str:
    name, threshold = outcome.summary["positive"], outcome.summary["threshold"]
    rule = "--precision or --recall sets one" if threshold is None else f"it is predicted from {threshold:.4g} up"
    return f"Held-out precision and recall of {name!r} by threshold, with the unlabelled nodes flagged; {rule}."


def shown(score: float) -> str:
    return "–" if math.isnan(score) else f"{score:,.0f}" if score >= 1000 else f"{score:#.4g}"
