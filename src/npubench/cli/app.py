"""The commands. Each imports its work only when it is called, so that the others start quickly."""

import typer

from npubench.cli import bench, compare, doctor, exchange, explain, inspect, llm, study, tune

app = typer.Typer(
    help="Did it run on the NPU, was it right, how fast, and why?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(study.init)
app.command(context_settings={"ignore_unknown_options": True})(study.run)
app.command()(study.plan)
app.command()(doctor.doctor)
app.command()(bench.bench)
app.command()(compare.compare)
app.command()(inspect.inspect)
app.command()(explain.explain)
app.command()(tune.tune)
app.command()(llm.llm)
app.command()(exchange.export)
app.command()(exchange.merge)
app.command()(study.clean)
app.command()(study.schema)
