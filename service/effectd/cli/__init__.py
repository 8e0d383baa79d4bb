"""The `effectd` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import typer

from effectd.cli import explain, registry, serving

app = typer.Typer(
    help="Shows how a model's predictions depend on a feature.",
    epilog="Exit codes: 0 done; 1 refused or failed; 2 wrong usage; 3 the server cannot be reached or is busy.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in serving.serve, serving.worker, explain.explain, explain.compare, explain.report, registry.register:
    app.command()(command)
app.command("list")(registry.list_entries)
app.command()(registry.delete)
