"""An abstract interpreter that extracts statically known settings from a builder's source, without running it."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from tree_sitter import Node

from rgpu_core.base.diagnostics import Location
from rgpu_core.workspace.builder_definitions import Definition, DefinitionIndex
from rgpu_core.workspace.builder_values import MAX_LENGTH, BuilderInvocation, ListedDirectory, join_path_values
from rgpu_core.workspace.items import get_child, get_field_text, get_line, get_text, parse_rust
from rgpu_core.workspace.tokens import iter_tokens

type Variables = dict[str, object]

MAX_DEPTH = 150
MAX_STEPS = 100_000

_CONSTRUCTORS = (
    *("SpirvBuilder::new", "SpirvBuilder::default", "Install::from_shader_crate"),
    *("KhalBuilder::from_dependency", "KhalBuilder::new", "CudaBuilder::new"),
)
# Functions, methods and syntax nodes that evaluate to their operand.
_IDENTITY_FUNCTIONS = (
    *("Path::new", "PathBuf::from", "canonicalize", "fs::canonicalize"),
    *("String::from", "Vec::from", "Box::new", "Some", "Ok"),
)
_IDENTITY_METHODS = (
    *("unwrap", "expect", "context", "with_context", "map_err", "ok", "ok_or", "into", "as_ref", "as_str"),
    *("as_path", "to_str", "to_string", "to_owned", "to_path_buf", "to_vec", "canonicalize", "display", "path"),
    *("iter", "into_iter", "copied", "cloned", "clone", "flatten", "collect"),
)
_IDENTITY_NODES = ("block", "reference_expression", "try_expression", "parenthesized_expression", "unary_expression")
_BUILDER_VALUE_NODES = (
    *("if_expression", "else_clause", "match_expression", "match_block", "match_arm"),
    *("expression_statement", "return_expression"),
)
# These receive a builder without changing a setting. The last is cargo-gpu's, and selects the backend.
_INERT_CALLEES = ("drop", "mem::drop", "configure_spirv_builder")
_BRANCH_NODES = ("if_expression", "match_expression", "while_expression", "closure_expression")


def find_builder_invocations(sources: Mapping[Path, bytes], crate_directory: Path) -> list[BuilderInvocation]:
    """`sources` are files of a single target, so that their functions can call each other."""
    interpreter = _BuilderInterpreter(DefinitionIndex(sources), crate_directory)
    interpreter.evaluate_functions(b"\n".join(sources.values()).decode(errors="replace"))
    return [builder for builder in interpreter.builders if builder.is_shader_build and not builder.is_superseded]


class _BuilderInterpreter:
    def __init__(self, definitions: DefinitionIndex, crate_directory: Path) -> None:
        self.builders: list[BuilderInvocation] = []
        self._definitions, self._crate_directory = definitions, str(crate_directory)
        self._file = ""
        self._visited_functions: set[int] = set()
        self._active_functions: set[int] = set()
        self._step_count = self._depth = self._branch_depth = 0

    def evaluate_functions(self, text: str) -> None:
        # Evaluate callers first, so that a callee is evaluated with its arguments.
        called_names = set(re.findall(r"(?<!fn )\b(\w+)\(", text))
        functions = self._definitions.functions
        for function in sorted(functions, key=lambda function: get_field_text(function.node, "name") in called_names):
            if function.node.id not in self._visited_functions:
                self._evaluate_function(function, [])

    def _evaluate_node(self, node: Node | None, variables: Variables) -> object:
        """Evaluate `node` within the step, depth and length limits."""
        self._step_count += 1
        if node is None or self._step_count > MAX_STEPS or self._depth > MAX_DEPTH:
            return None
        is_branch = node.type in _BRANCH_NODES
        self._depth, self._branch_depth = self._depth + 1, self._branch_depth + is_branch
        value = self._dispatch_node(node, variables)
        self._depth, self._branch_depth = self._depth - 1, self._branch_depth - is_branch
        return None if isinstance(value, str | list) and len(value) > MAX_LENGTH else value

    def _dispatch_node(self, node: Node, variables: Variables) -> object:
        def evaluate_field(name: str) -> object:
            return self._evaluate_node(node.child_by_field_name(name), variables)

        match node.type:
            case "string_literal" | "raw_string_literal":
                return next((token.text for token in iter_tokens(get_text(node))), None)
            case "boolean_literal":
                return get_text(node) == "true"
            case "identifier" | "scoped_identifier" | "self":
                return self._resolve_name(get_text(node), variables)
            case "array_expression":
                return self._evaluate_children(node, variables)
            case "tuple_expression":
                return tuple(self._evaluate_children(node, variables))
            case "struct_expression" if get_field_text(node, "name").endswith("DebugPrintfThenExit"):
                return "+".join(["debug-printf", *re.findall(r"print_(\w+):\s*true", get_text(node))])
            case "let_declaration" | "let_condition":
                _bind_pattern(node.child_by_field_name("pattern"), evaluate_field("value"), variables)
            case "assignment_expression":
                self._assign_value(node.child_by_field_name("left"), evaluate_field("right"), variables)
            case "for_expression":
                self._evaluate_loop(evaluate_field("value"), node.child_by_field_name("pattern"), node, variables)
            case "call_expression":
                return self._evaluate_call(node, variables)
            case "macro_invocation":
                return self._evaluate_macro(node, variables)
            case kind if kind != "function_item":
                values = self._evaluate_children(node, variables)
                if values and kind in _IDENTITY_NODES and not get_text(node).startswith("!"):
                    return values[-1]
                if kind in _BUILDER_VALUE_NODES:
                    return _merge_builders(values, self._get_location(node))
        return None

    def _evaluate_children(self, parent: Node | None, variables: Variables) -> list[object]:
        values = []
        has_cfg = False
        for node in parent.named_children if parent else ():
            if node.type == "attribute_item":
                has_cfg = has_cfg or get_text(node).startswith("#[cfg(")
            elif not node.type.endswith("_comment"):
                self._branch_depth += has_cfg
                values.append(self._evaluate_node(node, variables))
                self._branch_depth, has_cfg = self._branch_depth - has_cfg, False
        return values

    def _resolve_name(self, path: str, variables: Variables) -> object:
        name = path.rpartition("::")[2]
        if path in variables:
            return variables[path]
        if constant := self._definitions.find_definition(path, self._file, is_function=False):
            return self._evaluate_definition(constant, "value", {})
        # A CamelCase name is an enum variant. An uppercase name is an unknown constant.
        is_variant = name[:1].isupper() and not name.isupper() and path != "None"
        return name if is_variant else None

    def _get_location(self, node: Node) -> Location:
        return Location(self._file, get_line(node))

    def _find_builder(self, node: Node | None, variables: Variables) -> BuilderInvocation | None:
        """Return the builder at the root of a field expression such as `builder.validator.skip_block_layout`."""
        while node is not None and node.type == "field_expression":
            node = node.child_by_field_name("value")
        return value if isinstance(value := variables.get(get_text(node)), BuilderInvocation) else None

    def _assign_value(self, target: Node | None, value: object, variables: Variables) -> None:
        if target is None:
            return
        if target.type != "field_expression":
            is_known = isinstance(value, BuilderInvocation) or not self._branch_depth
            variables[get_text(target)] = value if is_known else None
        elif builder := self._find_builder(target, variables):
            builder.set_member(get_field_text(target, "field"), value, self._get_location(target), self._branch_depth)

    def _evaluate_loop(self, items: object, pattern: Node | None, loop: Node, variables: Variables) -> list[object]:
        results = []
        for item in list(items) if isinstance(items, list) else [None]:
            _bind_pattern(pattern, item, variables)
            results.append(self._evaluate_node(loop.child_by_field_name("body"), variables))
        return results

    def _find_function(self, path: str) -> Definition | None:
        """Return None for a recursive call, so that the evaluation terminates."""
        function = self._definitions.find_definition(path, self._file, is_function=True)
        return None if function is None or function.node.id in self._active_functions else function

    def _evaluate_function(self, function: Definition, arguments: Sequence[object], receiver: object = None) -> object:
        self._visited_functions.add(function.node.id)
        variables: Variables = {"self": receiver}
        signature = function.node.child_by_field_name("parameters")
        parameters = [node for node in (signature.named_children if signature else ()) if node.type == "parameter"]
        for index, parameter in enumerate(parameters):
            _bind_pattern(parameter.child_by_field_name("pattern"), _get_item(arguments, index), variables)
        self._active_functions.add(function.node.id)
        result = self._evaluate_definition(function, "body", variables)
        self._active_functions.remove(function.node.id)
        return result

    def _evaluate_definition(self, definition: Definition, field: str, variables: Variables) -> object:
        caller_file, self._file = self._file, definition.file
        result = self._evaluate_node(definition.node.child_by_field_name(field), variables)
        self._file = caller_file
        return result

    def _call_unknown_function(self, name: str, arguments: Node, values: Sequence[object]) -> object:
        """The function may configure a builder that it receives by value or by `&mut`, and may return it."""
        result = None
        nodes = (node for node in arguments.named_children if not node.type.endswith("_comment"))
        for node, value in zip(nodes, values, strict=False):
            is_shared = re.match(r"&(?!\s*mut\b)", get_text(node))
            if isinstance(value, BuilderInvocation) and not is_shared and name not in _INERT_CALLEES:
                value.mark_unknown(name, self._get_location(node))
                result = value
        return result

    def _evaluate_call(self, node: Node, variables: Variables) -> object:
        callee, arguments = node.child_by_field_name("function"), node.child_by_field_name("arguments")
        if callee is not None and callee.type == "generic_function":
            callee = callee.child_by_field_name("function")
        if callee is None or arguments is None:
            return None
        if callee.type == "field_expression":
            return self._evaluate_method(callee, arguments, variables)
        values = self._evaluate_children(arguments, variables)
        name, argument = "::".join(get_text(callee).split("::")[-2:]), _get_item(values, 0)
        if name in _CONSTRUCTORS:
            return self._create_builder(name if name.startswith("Install") else name.partition("::")[0], values, node)
        if name == "Command::new":
            command = self._create_builder("Command", [], node)
            command.argv = [argument if isinstance(argument, str) else None]
            return command
        if name.endswith(("var", "var_os")) and argument == "CARGO_MANIFEST_DIR":
            return self._crate_directory
        if name.endswith("read_dir"):
            return self._list_packages(argument)
        if name == "Vec::new":
            return []
        if function := self._find_function(name):
            return self._evaluate_function(function, values)
        last_argument = _get_item(values, len(values) - 1)
        if "Builder::" in name and isinstance(last_argument, str) and last_argument.startswith("spirv-unknown-"):
            # A project-specific wrapper, whose first argument is the crate and whose last is the target.
            return self._create_builder(name.partition("::")[0], [argument, last_argument], node)
        return argument if name in _IDENTITY_FUNCTIONS else self._call_unknown_function(name, arguments, values)

    def _create_builder(self, tool: str, arguments: list[object], node: Node) -> BuilderInvocation:
        builder = BuilderInvocation(tool=tool, location=self._get_location(node), branch_depth=self._branch_depth)
        builder.set_member("path_to_crate", _get_item(arguments, 0), builder.location, self._branch_depth)
        if (tool == "SpirvBuilder" and len(arguments) > 1) or isinstance(_get_item(arguments, 1), str):
            builder.set_member("target", arguments[1], builder.location, self._branch_depth)
        self.builders.append(builder)
        return builder

    def _list_packages(self, directory: object) -> list[ListedDirectory] | None:
        if not isinstance(directory, str) or "\0" in directory:
            return None
        manifests = sorted(Path(self._crate_directory, directory).glob("*/Cargo.toml"))
        return [ListedDirectory(str(manifest.parent)) for manifest in manifests]

    def _evaluate_method(self, callee: Node, arguments: Node, variables: Variables) -> object:
        operand, member = callee.child_by_field_name("value"), callee.child_by_field_name("field") or callee
        receiver, name, location = self._evaluate_node(operand, variables), get_text(member), self._get_location(member)
        closure = next((node for node in arguments.named_children if node.type == "closure_expression"), None)
        if closure and name in ("for_each", "try_for_each", "map") and isinstance(receiver, list):
            pattern = get_child(closure.child_by_field_name("parameters"), 0)
            return self._evaluate_loop(receiver, pattern, closure, variables)
        values = self._evaluate_children(arguments, variables)
        argument = _get_item(values, 0)
        if name == "to_spirv_builder":
            return self._create_builder("SpirvBuilder", values, member)
        if isinstance(receiver, BuilderInvocation):
            if receiver.has_method(name) or name in _IDENTITY_METHODS:
                return self._call_builder_method(receiver, name, argument, location)
            # A method of an extension trait.
            if method := self._find_function(name):
                return self._evaluate_function(method, values, receiver)
            receiver.mark_unknown(name, location)
            return receiver
        if name in ("push", "extend", "extend_from_slice") and operand is not None:
            if operand.type == "field_expression" and (builder := self._find_builder(operand, variables)):
                field = get_field_text(operand, "field")
                builder.set_member(field, argument, location, self._branch_depth, extend=True)
            elif isinstance(receiver, list):
                variables[get_text(operand)] = receiver + (argument if isinstance(argument, list) else [argument])
            else:
                variables[get_text(operand)] = join_path_values([receiver, argument])
        elif name in ("join", "parent"):
            return join_path_values([receiver, argument if name == "join" else ".."])
        elif name == "pop" and operand is not None:
            variables[get_text(operand)] = join_path_values([receiver, ".."])
        elif name not in _IDENTITY_METHODS:
            return self._call_unknown_function(name, arguments, values)
        return receiver if name in _IDENTITY_METHODS else None

    def _call_builder_method(self, builder: BuilderInvocation, name: str, value: object, location: Location) -> object:
        if name == "clone":
            self.builders.append(builder := builder.clone())
        elif builder.argv is not None:
            if name in ("arg", "args"):
                builder.add_arguments(value if isinstance(value, list) else [value], location)
        elif name in ("build", "watch"):
            # The builder can be modified and started again.
            self.builders.append(builder.clone(is_started=True))
            builder.is_superseded = True
            return None
        else:
            builder.set_member(name, value, location, self._branch_depth)
        return builder

    def _evaluate_macro(self, node: Node, variables: Variables) -> object:
        name = get_field_text(node, "macro").rpartition("::")[2]
        if name not in ("vec", "env", "concat", "format"):
            return None
        # tree-sitter leaves macro arguments unparsed, so parse them as the elements of an array.
        self._step_count += node.end_byte - node.start_byte
        constant = get_child(parse_rust(f"const A: A = [{get_text(get_child(node, -1))[1:-1]}];".encode()), 0)
        values = self._evaluate_children(constant and constant.child_by_field_name("value"), variables)
        if name == "env":
            return self._crate_directory if values[:1] == ["CARGO_MANIFEST_DIR"] else None
        if name == "format":
            return _evaluate_format(values, lambda name: self._resolve_name(name, variables))
        return _concatenate_values(values) if name == "concat" else values


def _merge_builders(values: Sequence[object], location: Location) -> BuilderInvocation | None:
    """Return the builder that the branches in `values` evaluate to. Later calls cannot be applied to several."""
    first, *others = {id(value): value for value in values if isinstance(value, BuilderInvocation)}.values() or [None]
    for builder in filter(None, (first, *others) if others else ()):
        builder.mark_unknown("a conditional expression", location)
    return first


def _get_item(values: Sequence[object], index: int) -> object:
    return values[index] if 0 <= index < len(values) else None


def _bind_pattern(pattern: Node | None, value: object, variables: Variables, depth: int = 0) -> None:
    """Assign the variables of a pattern such as `name`, `&(path, target)` or `Ok(entry)`."""
    if pattern is None or depth > MAX_DEPTH:
        return
    if pattern.type == "identifier":
        variables[get_text(pattern)] = value
    children = [child for child in pattern.named_children if child != pattern.child_by_field_name("type")]
    if pattern.type == "tuple_pattern":
        children = [child for child in pattern.children if child.is_named or child.type == "_"]
        values = value if isinstance(value, tuple) and len(value) == len(children) else ()
    else:
        values = (value,) * len(children)
    for index, child in enumerate(children):
        _bind_pattern(child, _get_item(values, index), variables, depth + 1)


def _concatenate_values(values: Sequence[object]) -> str | None:
    strings = [value for value in values if isinstance(value, str)]
    return "".join(strings) if len(strings) == len(values) else None


def _evaluate_format(arguments: Sequence[object], resolve_name: Callable[[str], object]) -> str | None:
    if not arguments or not isinstance(template := arguments[0], str):
        return None
    positional = iter(arguments[1:])
    # The split alternates between literal text and placeholder names.
    segments: list[object] = [*re.split(r"\{([^{}]*)\}", template)]
    segments[1::2] = [resolve_name(str(name)) if name else next(positional, None) for name in segments[1::2]]
    return _concatenate_values(segments)
