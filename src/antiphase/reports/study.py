"""The start of a paper's page."""

from collections.abc import Sequence

from antiphase.experiments.claims import RULE, VERDICTS, Claim, claims_table
from antiphase.reports.page import Page


def claims_page(title: str, setting: str, claims: Sequence[Claim]) -> Page:
    """A page that opens with the verdicts."""
    page, verdicts = Page(title, setting), [claim.verdict for claim in claims]
    page.facts({verdict.capitalize(): f"{verdicts.count(verdict)} of {len(claims)}" for verdict in VERDICTS})
    page.section("The paper's claims")
    page.table(*claims_table(claims)._replace(title=RULE))
    return page
