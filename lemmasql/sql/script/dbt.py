"""A program as the files of a dbt project: a model for each relation, a source for each input, a test for each
constraint. The SQL spells its macros out, so that a model needs nothing but dbt-duckdb."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from lemmasql.sql import text
from lemmasql.sql.instants import readable_columns
from lemmasql.sql.script.outline import Outline, Portable, cte_of
from lemmasql.sql.script.problems import checked_query
from lemmasql.sql.site import Site, TableName
from lemmasql.syntax.names import is_hidden, written

MARK = "Written by lemmasql. Edit the rules, and compile them again."
# dbt stays in the folder that it was started in, and the paths of files begin at the project.
FINDING_FILES = """SET file_search_path = '{{ invocation_args_dict.project_dir | replace("'", "''") }}'"""
# JSON leaves these characters as they are, and YAML refuses them or takes them for line breaks.
NOT_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufffe\uffff]")
Yaml = str | bool | int | Mapping[str, "Yaml"] | list["Yaml"]


@dataclass
class _Sources(Site):
    """Reads each table and file as a dbt source, through a CTE that the model must start with."""

    project: str = ""
    taken: set[str] = field(default_factory=set)
    declared: dict[tuple[str, ...], dict[str, Mapping[str, Yaml]]] = field(default_factory=dict)
    imports: dict[str, str] = field(default_factory=dict)  # those of the model that is being written
    reads_files: bool = False

    def table(self, name: TableName) -> str:
        *home, table = name
        return self._source(tuple(home) or ("main",), table, {})

    def file(self, label: str, reader: str) -> str:
        self.reads_files = True
        meta = {"formatter": "template", "external_location": _escaped(reader.replace("$", "$$"))}
        return self._source((), PurePosixPath(label).stem, {"config": {"meta": meta}})

    def _source(self, home: tuple[str, ...], table: str, options: Mapping[str, Yaml]) -> str:
        tables, entry = self.declared.setdefault(home, {}), {"identifier": _escaped(table), **options}
        name = next((name for name, other in tables.items() if other == entry), "")
        name = name or text.unique([*tables, _word(table)])[-1]
        tables[name] = entry
        call = f"{{{{ source('{self.source_name(home)}', '{name}') }}}}"
        cte = self.imports.get(call) or text.unique([*self.taken, *self.imports.values(), f"{name}_source"])[-1]
        self.imports[call] = cte
        return text.name(cte)

    def source_name(self, home: tuple[str, ...]) -> str:
        """It starts with the program's name, since dbt refuses a source that the project has declared already."""
        names = text.unique(f"{self.project}_{_word('_'.join(own)) if own else 'files'}" for own in self.declared)
        return dict(zip(self.declared, names, strict=True))[home]

    def refusals(self, model: str) -> Iterator[str]:
        """Jinja that stops a model from replacing a source of its name. Only dbt knows the schema that it builds in."""
        for home, tables in self.declared.items():
            for name, entry in tables.items():
                if home and str(entry["identifier"]).lower() == model.lower():
                    source = f"source('{self.source_name(home)}', '{name}')"
                    message = f"the model {model} would replace its source: build it in another schema"
                    yield f"{{% if execute and this | lower == {source} | lower %}}\n"
                    yield f"{{% do exceptions.raise_compiler_error('{message}') %}}\n{{% endif %}}\n"

    def listed(self) -> Iterator[Yaml]:
        for home, tables in self.declared.items():
            place = dict(zip(("schema", "database"), map(_escaped, reversed(home)), strict=False))
            entries: list[Yaml] = [
                {"name": name, **{key: value for key, value in entry.items() if value != name}}
                for name, entry in tables.items()
            ]
            yield {"name": self.source_name(home), **place, "tables": entries}


def project_files(program: Portable, folder: Path) -> dict[str, str]:
    """The text of each file that follows from the rules, by its path in the project at `folder`."""
    sources = _Sources(folder=folder, project=program.name)
    outline = Outline(program, sources)
    sources.taken = {name.lower() for name in outline.catalog.names.values()}
    constraints, objects = {check.relation: check for check in outline.constraints}, outline.objects()
    names = dict(zip(objects, text.unique(_word(outline.name(key)) for key in objects), strict=True))
    files: dict[str, str] = {}
    descriptions: list[Yaml] = []
    models: dict[str, str] = {}
    guarded: dict[str, set[str]] = {}  # For each model so far, the faults that it or a model before it stops on.
    for key in objects:
        sources.imports, sources.reads_files = {}, False
        query, faults = _query(outline, sources, key, names, guarded)
        if key in constraints:
            severity = "{{ config(severity='warn') }}\n" if constraints[key].kind == "warn" else ""
            files[f"tests/{program.name}/{names[key]}.sql"] = f"-- {MARK}\n{severity}{query}\n"
            continue
        guarded[key] = faults
        models[names[key]] = query
        hook = {"config": {"pre_hook": FINDING_FILES}} if sources.reads_files else {}
        descriptions.append({"name": names[key], **_description(outline, key), **hook})
    for name, query in models.items():
        files[f"models/{program.name}/{name}.sql"] = f"-- {MARK}\n{''.join(sources.refusals(name))}{query}\n"
    for name, entries in (("sources", list(sources.listed())), ("models", descriptions)):
        if entries:
            files[f"models/{program.name}/_{name}.yml"] = f"# {MARK}\n{_yaml({'version': 2, name: entries})}"
    return files


def starting_files(program: Portable) -> dict[str, str]:
    """What a new project needs besides. These are the user's to change."""
    name = program.name
    project: Yaml = {
        "name": name,
        "profile": name,
        "flags": {"send_anonymous_usage_stats": False},
        "models": {name: {"+materialized": "table", "+persist_docs": {"relation": True}}},
    }
    profile: Yaml = {name: {"target": "dev", "outputs": {"dev": {"type": "duckdb", "path": f"{name}.duckdb"}}}}
    return {"dbt_project.yml": _yaml(project), "profiles.yml": _yaml(profile)}


def _query(
    outline: Outline, sources: _Sources, key: str, names: Mapping[str, str], models: Mapping[str, set[str]]
) -> tuple[str, set[str]]:
    """A query that reads the `models`, and the faults that are then ruled out. It stops on those that they do not."""
    held = outline.needed_for([key], models)
    ruled_out = {fault for model in outline.outside_reads(held) for fault in models[model]}
    owners = outline.owners(held)
    faults = [
        fault for fault in outline.definitions if fault in outline.faults - ruled_out and written(fault) in owners
    ]
    outline.quote_rules_again()
    query = checked_query(outline, key, [step for step in outline.checks if step.check.relation in faults], models)
    held = outline.needed_for([key, *faults], models)
    stored = outline.materialized(held)
    imports = [f"{text.name(cte)} AS (FROM {call})" for call, cte in sources.imports.items()]
    imports += [
        cte_of(outline.catalog.tables[model], f"FROM {{{{ ref('{names[model]}') }}}}", model in stored)
        for model in outline.outside_reads(held)
    ]
    return outline.readable(key, query.sql(imports, _escaped)), {*ruled_out, *faults}


def _description(outline: Outline, key: str) -> dict[str, Yaml]:
    if is_hidden(key):
        return {"description": f"A step towards `{written(key)}`, which other models read."}
    comment = outline.program.comments.get(key)
    columns = readable_columns(outline.relations[key].columns)
    listed: list[Yaml] = [
        {"name": _escaped(name), "data_type": text.type_name(column.type)}
        for name, column in zip(text.unique(column.name for column in columns), columns, strict=True)
    ]
    return {**({"description": _escaped(comment)} if comment else {}), **({"columns": listed} if listed else {})}


def _word(name: str) -> str:
    return re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_") or "rows"


def _escaped(written: str) -> str:
    """Text that Jinja gives back as it is.

    >>> print(_escaped("{{ secret }} {x}"))
    {{ '{' }}{ secret }} {x}
    """
    return re.sub(r"\{(?=[{%#])", "{{ '{' }}", written)


def _yaml(mapping: Yaml) -> str:
    return "".join(f"{line}\n" for line in _yaml_lines(mapping))


def _yaml_lines(value: Yaml) -> Iterator[str]:
    """Every text is quoted as JSON, which YAML reads, so that none is taken for a number or a truth value."""
    if isinstance(value, list):
        for entry in value:
            first, *others = _yaml_lines(entry)
            yield from (f"- {first}", *(f"  {line}" for line in others))
    elif isinstance(value, Mapping):
        for key, entry in value.items():
            if isinstance(entry, list | Mapping):
                yield from (f"{key}:", *(f"  {line}" for line in _yaml_lines(entry)))
            else:
                yield f"{key}: {NOT_IN_YAML.sub(_code_of, json.dumps(entry, ensure_ascii=False))}"


def _code_of(character: re.Match[str]) -> str:
    return f"\\u{ord(character[0]):04x}"
