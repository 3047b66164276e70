"""Help in groups, with what a newcomer needs first."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

_FLAG_GROUPS = {
    "To start with": "store features labels pairs keep",
    "More ways to teach": "labels-from-folders triplets kind view all-views",
    "Catalogues and tables": "metadata keep-column id-column path-column vector-column label-column similar-column",
    "Every night": "refit no-refit exclude allow-removal repair redecode unset config",
    "How it learns": "method dim cosine set seed",
    "Where it runs": "workers memory-limit scheduler worker-timeout device prefect",
    "Reading the source": "chunk-size decode-timeout host-connections",
}


class GroupedFlags(TyperCommand):
    """A command that lists its flags by subject. Those of no subject come last."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        records = {parameter.opts[0]: parameter.get_help_record(ctx) for parameter in self.get_params(ctx)}
        sections = {"Arguments": [records.pop(name) for name in list(records) if not name.startswith("-")]}
        for title, names in _FLAG_GROUPS.items():
            sections[title] = [records.pop(f"--{name}") for name in names.split()]
        sections["Other"] = list(records.values())
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows)


class GroupedCommands(TyperGroup):
    """Lists the commands under the titles that they were registered with."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for name, command in self.commands.items():
            assert isinstance(command, TyperCommand) and command.rich_help_panel
            sections.setdefault(command.rich_help_panel, []).append((name, command.get_short_help_str(limit=200)))
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows)
