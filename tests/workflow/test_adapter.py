"""The contract with Snakemake. A failure names what a new version has moved."""

import ast
import inspect
import logging
import operator
import re
from pathlib import Path

from helpers import ROOT
from snakemake import cli

from npubench.workflow import adapter

SNAKEFILE = """
import logging
from npubench.workflow.adapter import Snakemake

SNAKEMAKE = Snakemake(workflow, rules)

def hand_over(wildcards):
    logging.getLogger("test_adapter").look(SNAKEMAKE)
    return []

rule time:
    input: hand_over
    output: directory("folder")
    run: __import__("os").mkdir(output[0])
"""


def looked_at(look, monkeypatch, *flags):
    """What `look` makes of the adapter, at the moment when a study's run would begin."""
    seen = []
    # A logger is an object that the Snakefile can reach by name.
    hook = logging.getLogger("test_adapter")
    monkeypatch.setattr(hook, "look", lambda snakemake: seen.append(look(snakemake)), False)
    Path("Snakefile").write_text(SNAKEFILE)
    assert adapter.main(["--force-use-threads", "--scheduler=greedy", *flags], bool) == 0
    return seen[0]


def private_names():
    nodes = ast.walk(ast.parse(inspect.getsource(adapter.Snakemake)))
    dotted = {ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute)}
    used = {name[5:] for name in dotted if re.fullmatch(r"self\._(workflow|call)(\.\w+)+", name)}
    return sorted(used | {f"_call.args.{option}" for option in adapter.LOOKING})


def test_snakemake_has_every_private_name_that_the_adapter_uses(monkeypatch):
    def moved(snakemake):
        for name in private_names():
            try:
                operator.attrgetter(name)(snakemake)
            except AttributeError:
                yield name

    assert hasattr(cli, adapter.CALLER), f"snakemake.cli.{adapter.CALLER} has moved"
    assert len(private_names()) > 40
    assert looked_at(lambda snakemake: list(moved(snakemake)), monkeypatch, "--cores=1") == []
    assert Path("folder", adapter.TIMESTAMP_FILE).exists()


def test_the_names_still_mean_what_they_did(monkeypatch):
    def facts(snakemake):
        return {
            "capacity": (snakemake.cores(), snakemake.resource("slots")),
            "forced": snakemake.is_forced("time", "no file"),
            "dry": (snakemake.only_looks(), snakemake.is_dry_run(), snakemake.is_executing()),
            "place": (snakemake.cluster(), snakemake.is_module, snakemake.is_main_process),
            "config": snakemake.config_flags,
        }

    flags = ["-n", "--cores=3", "--resources", "slots=5", "--forcerun", "time", "--config", "key=1"]
    assert looked_at(facts, monkeypatch, *flags) == {
        "capacity": (3, 5),
        "forced": True,
        "dry": (True, True, True),
        "place": ("", False, True),
        "config": {"key": 1},
    }


def test_every_option_with_which_snakemake_runs_no_job_is_known():
    source = inspect.getsource(getattr(cli, adapter.CALLER))
    choice = source[source.index("if args.lint:") : source.index("execute_workflow(")]
    asked = set(re.findall(r"if args\.(\w+)", choice))
    assert asked ^ set(adapter.LOOKING) == {"touch", "preemptible_rules"}


def test_only_the_adapter_reaches_into_snakemake():
    files = [*ROOT.glob("src/**/*.py"), *ROOT.glob("workflow/rules/*.smk"), ROOT / "Snakefile"]
    reach = re.compile(r"""(?<![\w./"`])_?workflow\.\w|from snakemake(?!\.(exceptions|utils) )""")
    reaching = [path.name for path in files if reach.search(path.read_text(encoding="utf-8"))]
    assert reaching == ["adapter.py"]
