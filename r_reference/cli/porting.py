"""Commands for users' own scripts and ports."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from r_reference.cli.common import (
    JsonFile,
    Suites,
    Without,
    chosen_pairs,
    finish,
    one_pair,
    suite_option,
    with_progress,
)
from r_reference.errors import UsageError

commands = typer.Typer()

Script = Annotated[Path, typer.Argument(exists=True, dir_okay=False)]
Timeout = Annotated[float, typer.Option(min=0, help="Seconds that a script may take.")]
Translations = Annotated[list[str] | None, suite_option("all installed")]


@commands.command()
def init(folder: Annotated[Path, typer.Argument(file_okay=False)] = Path()) -> None:
    """Add a working parity test to a project."""
    from r_reference.project import write_example

    for path in write_example(folder):
        print(f"Wrote {path}")
    print("Next: `rparity setup`, then `pytest --parity=record`. From then on `pytest` needs no R.")


@commands.command()
def compare(
    r_script: Script,
    python_script: Script,
    rtol: Annotated[float, typer.Option(help="The relative error allowed in each number.")] = 1e-8,
    atol: Annotated[float, typer.Option(help="The absolute error allowed on top.")] = 0.0,
    without: Without = None,
    timeout: Timeout = 3600.0,
    json_file: JsonFile = None,
) -> None:
    """Run an R script and its Python port, and compare their same-named variables."""
    from r_reference.bridge import shared_session
    from r_reference.report.terminal import show_scripts
    from r_reference.scripts.compare import compare_scripts
    from r_reference.tolerances import Close

    if r_script.suffix == ".py":
        raise UsageError("the R script comes first, then the Python script")
    tolerance = Close(rtol, atol, reason="set by --rtol and --atol")
    check = compare_scripts(
        r_script, python_script, tolerance, shared_session(), timeout=timeout, without=without or ()
    )
    show_scripts(check)
    finish("compare", [check], json_file)


@commands.command()
def translate(
    r_script: Script,
    output: Annotated[
        Path | None,
        typer.Option(dir_okay=False, help="Write the calls to this .py file as a regression test."),
    ] = None,
    runs: Annotated[
        int | None, typer.Option(min=1, help="Judge a call in a loop by this many first runs.")
    ] = None,
    timeout: Timeout = 3600.0,
    json_file: JsonFile = None,
    suites: Translations = None,
) -> None:
    """Run an R script, and repeat in Python each of its calls to a ported function."""
    from r_reference.bridge import shared_session
    from r_reference.discovery import load_translations
    from r_reference.files import read_text
    from r_reference.report.terminal import show_translation
    from r_reference.scripts import regression
    from r_reference.scripts.translate import translate as translate_code

    if output is not None:
        regression.check_target(output)
    code = read_text(r_script, "R script")
    script = translate_code(
        code, load_translations(suites or ()), shared_session(), timeout=timeout, runs=runs
    )
    show_translation(script.checks)
    if output is not None and script.repeated:
        regression.write(script, output, r_script.name, suites or ())
        print(f"Wrote {output} and {output.with_suffix('.json')}")
    finish("translate", script.checks, json_file)


@commands.command("translate-help")
def translate_help(
    pages: Annotated[
        list[str] | None, typer.Argument(help="Packages, or pages such as stats/glm. Default: all.")
    ] = None,
    without: Without = None,
    timeout: Timeout = 3600.0,
    json_file: JsonFile = None,
    suites: Translations = None,
) -> None:
    """Translate the help-page examples of every ported R function."""
    from r_reference.bridge import shared_session
    from r_reference.discovery import load_translations
    from r_reference.report.terminal import show_translation
    from r_reference.scripts.help_pages import help_pages, translate_page
    from r_reference.suites import selected, selects

    known, session = load_translations(suites or ()), shared_session()
    wanted = [
        topic
        for each in known
        for topic in each.topics
        if any(selects(p.partition("/")[0], topic.partition("/")[0]) for p in pages or ["*"])
    ]
    found = help_pages(wanted, session)
    names = selected(list(found), "help page", pages or (), without or ())
    checks = [
        check
        for name in with_progress(names, names)
        for check in translate_page(name, found[name], known, session, timeout=timeout)
    ]
    show_translation(checks)
    finish("translate-help", checks, json_file)


@commands.command()
def explain(
    pair: Annotated[str, typer.Argument(help="One pair's name.")],
    case: Annotated[
        str | None,
        typer.Option(
            help="A case's id, or a reproducer from fuzz. Default: the first that differs."
        ),
    ] = None,
    repeats: Annotated[int, typer.Option(min=1, help="Row orders and seeds to try in R.")] = 10,
    suites: Suites = None,
) -> None:
    """Name the first stage where a pair diverges, and tell a bug from R's own noise."""
    from r_reference import recordings
    from r_reference.bridge import shared_session
    from r_reference.explain import explain as explain_pair
    from r_reference.report.terminal import show_explanation
    from r_reference.results import Verdict

    suite, found = one_pair(chosen_pairs(suites, [pair]), pair)
    chosen = recordings.load(Path(case)).cases[0][0] if case and case.endswith(".json") else case
    explanation = explain_pair(suite, found, shared_session(), case=chosen, repeats=repeats)
    if explanation is None:
        print(f"{found.name}: there is no gap to explain")
    else:
        show_explanation(found.name, explanation)
        raise typer.Exit(
            int(any(gap.comparison.verdict is Verdict.DIFFERS for gap in explanation.gaps))
        )
