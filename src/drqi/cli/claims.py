"""`drqi claims`: check the statements of the sources, and this library's own."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from drqi.cli.output import complain, print_json, print_table, say
from drqi.core.errors import InputError

if TYPE_CHECKING:
    from drqi.proofs_checks.registry import ClaimResult


def command(
    claim_id: Annotated[
        str | None, Argument(metavar="[ID]", help="One claim, such as theorem-3.")
    ] = None,
    quick: Annotated[bool, Option("--quick", help="Fewer seeds and cases.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="DIR", help="Write the report DIR/claims.html."),
    ] = None,
) -> None:
    """Check the theorems. The exit status is 1 if a verdict differs from the recorded one."""
    from drqi.proofs_checks import registry

    pending = registry.run(claim_id, quick)
    if output is not None:
        if output.exists() and not output.is_dir():
            raise InputError(f"-o takes a folder, and {output} is a file")
        from drqi.proofs_checks.report import check_output, write_report

        check_output(output / "claims.html")
        output.mkdir(parents=True, exist_ok=True)
    if claim_id is None:
        complain(f"checking {len(registry.CLAIMS)} claims")
    results = list(pending)
    if as_json:
        print_json(registry.document(results, quick))
    elif claim_id is None:
        _print_overview(results)
    else:
        for result in results:
            _print_claim(result)
        if others := registry.related(results[0].claim):
            say(f"See also: {', '.join(others)}")
    if output is not None:
        write_report(results, quick, output / "claims.html")
        complain(f"wrote {output / 'claims.html'}")
    changed = [result for result in results if not result.as_recorded]
    for result in changed:
        claim = result.claim
        complain(f"{claim.id}: found {result.finding.verdict}, but {claim.recorded} is recorded")
    if changed:
        raise Exit(1)


def _print_overview(results: list["ClaimResult"]) -> None:
    from drqi.proofs_checks.claim import MEANINGS, ONE_SLIP

    rows = [(r.claim.id, r.finding.verdict, r.claim.method, r.finding.summary) for r in results]
    print_table(("claim", "verdict", "check", "finding"), rows)
    say()
    for verdict, meaning in MEANINGS.items():
        say(f"{verdict} ({sum(r.finding.verdict == verdict for r in results)}): {meaning}")
    say(ONE_SLIP)


def _print_claim(result: "ClaimResult") -> None:
    from drqi.proofs_checks.claim import MEANINGS, shown

    claim, finding = result.claim, result.finding
    say(f"{claim.id} ({claim.source})")
    say(f"Statement: {claim.statement}")
    say(f"Hypotheses: {claim.hypotheses}")
    say(f"Verdict: {finding.verdict} ({MEANINGS[finding.verdict]})")
    say(f"Finding ({claim.method}): {finding.summary}")
    if finding.witness:
        say("Witness: " + "; ".join(f"{k} = {shown(v)}" for k, v in finding.witness.items()))
    if claim.remark:
        say(f"Remark: {claim.remark}")
    if claim.repair:
        say(f"Repair: {claim.repair}")
    for table in finding.tables:
        say(f"\n{table.title}")
        print_table(table.header, [[shown(cell) for cell in row] for row in table.rows])
    say()
