"""Parses and validates built-in and declared rules, and applies the project's tool pins."""

import re
from collections.abc import Sequence
from importlib.resources import files

import msgspec
import tomli
from msgspec.structs import replace

from rgpu_core.base.errors import InputError, suggest_name
from rgpu_core.base.name_normalization import normalize_name
from rgpu_core.settings.layers import RuleDeclaration
from rgpu_core.settings.model import Setting
from rgpu_core.settings.origin import SettingOrigin, create_setting_error
from rgpu_core.settings.rule_model import BUILT_IN_ORIGIN, PLACEHOLDER, PLATFORMS, Rule, RuleTool
from rgpu_core.settings.values import parse_file_name, parse_globs, parse_names, parse_strings
from rgpu_core.workspace.languages import EXTENSIONS_BY_RULE
from rgpu_core.workspace.model import TomlTable

_PLACEHOLDER_NAMES = ("source", "output", "depfile", "crate", "workspace", "spirv-minor")
_VERSION_PATTERN = r"\d{1,9}(?:\.\d{1,9}){0,3}"
_RULE_KEYS = [field.encode_name for field in msgspec.structs.fields(Rule) if field.name not in ("name", "origin")]


def resolve_rules(enabled: Setting | None, declarations: Sequence[RuleDeclaration]) -> tuple[Rule, ...]:
    """Return the rules that `enabled` names or implies. Declared rules are validated even if they are not enabled."""
    rules = _load_rules([declaration for declaration in declarations if declaration.kind == "rule"])
    pins = {pin.name: _validate_pin(pin, rules) for pin in declarations if pin.kind == "tools"}
    if enabled is None:
        return ()
    active_rules: dict[str, Rule] = {}
    pending = [(name, enabled.origin) for name in parse_names(enabled.value)]
    while pending:
        name, origin = pending.pop(0)
        if (rule := rules.get(normalize_name(name))) is None:
            hint = None if name in EXTENSIONS_BY_RULE else suggest_name(name, rules)
            hint = hint or f"declare it in [package.metadata.rgpu.rule.{name}]; see docs/other-languages.md"
            raise create_setting_error(origin, f"unknown rule `{name}`", hint)
        if rule.name not in active_rules:
            tools = {name: _apply_pin(rule, tool, pins.get(name)) for name, tool in rule.tools.items()}
            active_rules[rule.name] = replace(rule, tools=tools)
            pending += ((implied_rule, rule.origin) for implied_rule in rule.implies)
    rule_by_extension: dict[str, str] = {}
    for rule in active_rules.values():
        for extension in (*rule.extensions, *rule.outer_extensions):
            if (previous := rule_by_extension.setdefault(extension, rule.name)) != rule.name:
                message = f"the rules `{previous}` and `{rule.name}` both match `{extension}`"
                raise create_setting_error(enabled.origin, message, "disable either rule, or override its `extensions`")
    return tuple(active_rules.values())


def _load_rules(declarations: Sequence[RuleDeclaration]) -> dict[str, Rule]:
    """Merge `declarations` over the built-in rules. A later table replaces individual keys of the same rule."""
    tables = tomli.loads(files("rgpu_core.settings").joinpath("built_in_rules.toml").read_text(encoding="utf-8"))
    for declaration in declarations:
        if not isinstance(declaration.value, dict):
            raise create_setting_error(declaration.origin, f"the rule `{declaration.name}` must be a table")
        table = tables.setdefault(declaration.name, {})
        table |= {normalize_name(key): value for key, value in declaration.value.items()}
    origins = {declaration.name: declaration.origin for declaration in declarations}
    rules = {}
    for name, table in tables.items():
        origin = origins.get(name, BUILT_IN_ORIGIN)
        try:
            rules[name] = _parse_rule(name, table, origin)
        except msgspec.ValidationError as error:
            raise create_setting_error(origin, f"the rule `{name}`: {str(error).replace('`$.', '`')}") from None
        except InputError as error:
            raise create_setting_error(origin, f"the rule `{name}`: {error.message}", error.hint) from None
    return rules


def _parse_rule(name: str, table: TomlTable, origin: SettingOrigin) -> Rule:
    for key in table:
        if key not in _RULE_KEYS:
            hint = suggest_name(key, _RULE_KEYS) or f"use {', '.join(_RULE_KEYS)}"
            raise InputError(f"unknown key `{key}`", hint=hint)
    if isinstance(table.get("command"), str):
        hint = 'write it as ["tool", "-o", "{output}", "{source}"]'
        raise InputError("`command` must be a list of arguments, since it is not run by a shell", hint=hint)
    fields: TomlTable = {**table, "name": parse_file_name(name)}
    if isinstance(tools := table.get("tools"), dict):
        tools = {key.casefold(): tool for key, tool in tools.items()}
        fields["tools"] = {key: {"version": tool} if isinstance(tool, str) else tool for key, tool in tools.items()}
    rule = msgspec.convert(fields, Rule)
    _check_command(rule)
    _check_platforms(rule.platforms)
    for tool_name, tool in rule.tools.items():
        _check_tool(tool_name, tool)
    try:
        re.compile(rule.entry_mark or "")
    except (re.error, RecursionError, OverflowError) as error:
        raise InputError(f"`entry-mark` is not a valid regular expression: {error}") from None
    is_spirv = rule.output.casefold().strip(".") in ("spirv", "spir-v", "spv", "")
    return replace(
        rule,
        origin=origin,
        extensions=tuple(map(_parse_extension, rule.extensions)),
        outer_extensions=tuple(map(_parse_extension, rule.outer_extensions)),
        output="spirv" if is_spirv else _parse_extension(rule.output).removeprefix("."),
        inputs=rule.inputs and parse_globs(rule.inputs),
    )


def _parse_extension(text: str) -> str:
    if not re.fullmatch(r"\.?[\w+-]{1,32}", text):
        raise InputError(f"`{text}` is not a file extension", hint='write it as ".cu"')
    return "." + text.removeprefix(".").casefold()


def _check_command(rule: Rule) -> None:
    if not rule.extensions and not rule.command and rule.implies:
        return
    if not rule.extensions or not rule.command or not rule.output:
        raise InputError("`extensions`, `command` and `output` are required")
    placeholders = {name for argument in parse_strings(rule.command) for name in PLACEHOLDER.findall(argument) if name}
    if name := min(placeholders.difference(_PLACEHOLDER_NAMES), default=None):
        hint = suggest_name(name, _PLACEHOLDER_NAMES) or "escape a brace as `{{` or `}}`"
        raise InputError(f"`command` has the unknown placeholder `{{{name}}}`", hint=hint)
    if not placeholders >= {"source", "output"}:
        raise InputError("`command` must have `{source}` and `{output}`")


def _check_platforms(platforms: Sequence[str]) -> None:
    for platform in platforms:
        if platform not in PLATFORMS.values():
            raise InputError(f"unknown platform `{platform}`", hint=f"use {', '.join(PLATFORMS.values())}")


def _check_tool(name: str, tool: RuleTool) -> None:
    """`name` and the version become installer arguments, so they must not be able to specify a channel or a URL."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,63}", name):
        raise InputError(f"`{name}` is not a valid package name")
    if not re.fullmatch(rf"(>=\s*)?{_VERSION_PATTERN}", tool.version):
        raise InputError(f'the version of `{name}` must be a version such as "16.2" or a minimum such as ">=16"')
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)*", tool.bin):
        raise InputError(f"`bin` of `{name}` must be a directory inside the package")
    if tool.pin:
        raise InputError(f"a pin of `{name}` belongs in [package.metadata.rgpu.tools]")
    _check_platforms(tool.platforms)


def _validate_pin(pin: RuleDeclaration, rules: dict[str, Rule]) -> RuleDeclaration:
    if pin.name not in (names := [name for rule in rules.values() for name in rule.tools]):
        raise create_setting_error(pin.origin, f"no rule uses the tool `{pin.name}`", suggest_name(pin.name, names))
    if not isinstance(pin.value, str) or not re.fullmatch(_VERSION_PATTERN, pin.value):
        raise create_setting_error(pin.origin, f'the pin of `{pin.name}` must be a version in quotes, such as "16.2"')
    return pin


def _apply_pin(rule: Rule, tool: RuleTool, pin: RuleDeclaration | None) -> RuleTool:
    if pin is None:
        return tool
    version = _parse_version(str(pin.value))
    # Only the pinned components are compared, so that the pin `16` satisfies `>=16.2`.
    if tool.min_version and version < _parse_version(tool.min_version)[: len(version)]:
        requirement = f"the rule `{rule.name}` ({rule.origin}) needs >={tool.min_version}"
        message = f"`{pin.name}` is pinned to {pin.value}, but {requirement}"
        raise create_setting_error(pin.origin, message, "pin a newer version, or remove the pin")
    return replace(tool, pin=str(pin.value))


def _parse_version(version: str) -> list[int]:
    return [int(component) for component in version.split(".")]
