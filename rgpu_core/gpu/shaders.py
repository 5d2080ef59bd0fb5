"""Resolves the entry point names in a run configuration, and selects the default entry points."""

from collections.abc import Sequence

from msgspec import Struct

from rgpu_core.base.errors import InputError, suggest_name
from rgpu_core.base.name_normalization import normalize_name
from rgpu_core.gpu.configuration import RunConfiguration, RunPass, ValuePath
from rgpu_core.gpu.pipelines import STAGE_NAMES, list_located_variables
from rgpu_core.gpu.run_model import RunModule
from rgpu_core.inspect.model import Binding, EntryPointInfo

_MAX_LISTED_NAMES = 12


class Shader(Struct, frozen=True):
    module: RunModule
    entry_point: EntryPointInfo

    @property
    def stage(self) -> str:
        """The key in a pass: `compute`, `vertex` or `fragment`."""
        return STAGE_NAMES[self.entry_point.execution_model].lower()

    @property
    def label(self) -> str:
        """The shader's unique name in its crate. A rule's entry points are usually all named `main`."""
        source, name = self.module.source, self.entry_point.name
        return name if source is None else source if name == "main" else f"{source}:{name}"

    def list_bindings(self) -> list[Binding]:
        """Return the used bindings, except the record buffer."""
        record_slot = self.module.recorder and self.module.recorder.slot
        return [binding for binding in self.entry_point.bindings if binding.used and binding.slot != record_slot]


def list_shaders(modules: Sequence[RunModule], stage: str | None = None) -> list[Shader]:
    shaders = (
        Shader(module, entry_point)
        for module in modules
        for entry_point in module.info.entry_points
        if entry_point.execution_model in STAGE_NAMES
    )
    return [shader for shader in shaders if stage in (None, shader.stage)]


def match_shaders(shaders: Sequence[Shader], name: str) -> list[Shader]:
    """Match the label, else the entry point's name or its last path segment, or the source, in any spelling."""
    if matches := [shader for shader in shaders if shader.label == name]:
        return matches

    def list_names(shader: Shader) -> tuple[str, ...]:
        full_name = shader.entry_point.name
        return shader.label, full_name, full_name.rpartition("::")[2], shader.module.source or full_name

    return [shader for shader in shaders if normalize_name(name) in map(normalize_name, list_names(shader))]


def _format_labels(shaders: Sequence[Shader]) -> str:
    labels = [shader.label for shader in shaders]
    return ", ".join(labels[:_MAX_LISTED_NAMES]) + ", …" * (len(labels) > _MAX_LISTED_NAMES)


def _find_shader(shaders: Sequence[Shader], name: str, kind: str) -> Shader:
    match match_shaders(shaders, name):
        case [shader]:
            return shader
        case []:
            hint = suggest_name(name, [shader.label for shader in shaders]) or f"available: {_format_labels(shaders)}"
            raise InputError(f"there is no {kind} entry point `{name}`", hint=hint if shaders else None)
        case matches:
            raise InputError(f"`{name}` matches several entry points", hint=f"use one of {_format_labels(matches)}")


def _collect_varyings(shader: Shader) -> set[tuple[tuple[int, int], str]]:
    variables = shader.entry_point.outputs if shader.stage == "vertex" else shader.entry_point.inputs
    return {(variable.slot, variable.type) for variable in list_located_variables(variables)}


def _are_linkable(vertex: Shader, fragment: Shader) -> bool:
    return _collect_varyings(fragment) <= _collect_varyings(vertex)


def _list_matching_stages(shader: Shader, candidates: Sequence[Shader]) -> list[Shader]:
    """Return the `candidates` of the other stage that have the same varyings, else those that can be linked."""
    if exact_matches := [other for other in candidates if _collect_varyings(other) == _collect_varyings(shader)]:
        return exact_matches
    is_vertex = shader.stage == "vertex"
    return [other for other in candidates if _are_linkable(*((shader, other) if is_vertex else (other, shader)))]


def _list_default_vertex_shaders(fragment: Shader, modules: Sequence[RunModule]) -> list[Shader]:
    """Return the vertex shaders that need no vertex buffer and match no other fragment shader better."""
    fragments = list_shaders(modules, "fragment")
    vertices = [item for item in list_shaders(modules, "vertex") if not list_located_variables(item.entry_point.inputs)]
    return [
        vertex
        for vertex in _list_matching_stages(fragment, vertices)
        if fragment.label in (matching_stage.label for matching_stage in _list_matching_stages(vertex, fragments))
    ]


def create_default_configuration(modules: Sequence[RunModule], entry_point: str | None = None) -> RunConfiguration:
    """Return one pass for `entry_point`. None selects the only fragment shader, else the only compute shader."""
    if entry_point is not None:
        shader = _find_shader(list_shaders(modules), entry_point, "compute, vertex or fragment")
    else:
        match list_shaders(modules, "fragment") or list_shaders(modules, "compute"):
            case [shader]:
                pass
            case []:
                raise InputError("there is no compute or fragment entry point to run")
            case shaders:
                hint = f"select one of {_format_labels(shaders)} with --entry-point"
                raise InputError("there are several entry points to run", hint=hint)
    run_pass = RunPass(
        compute=shader.label if shader.stage == "compute" else None,
        vertex=shader.label if shader.stage == "vertex" else None,
        fragment=shader.label if shader.stage == "fragment" else None,
    )
    return RunConfiguration(name=shader.label, passes=(run_pass,))


def resolve_shaders(
    modules: Sequence[RunModule], configuration: RunConfiguration, index: int, assumptions: list[str]
) -> list[Shader]:
    """Return the stages of the pass at `index`. A missing vertex stage is a full-screen triangle."""
    run_pass, path = configuration.passes[index], ("passes", index)

    def find_stage(stage: str, name: str | None) -> Shader | None:
        try:
            return _find_shader(list_shaders(modules, stage), name, stage) if name else None
        except InputError as error:
            raise configuration.create_error((*path, stage), error.message, error.hint) from None

    if compute := find_stage("compute", run_pass.compute):
        return [compute]
    vertex, fragment = find_stage("vertex", run_pass.vertex), find_stage("fragment", run_pass.fragment)
    if fragment is None:
        assert vertex
        fragment = _select_fragment(vertex, list_shaders(modules, "fragment"), configuration, path)
        assumptions.append(f"`{vertex.label}` is drawn with the fragment entry point `{fragment.label}`")
    elif vertex is None:
        candidates = _list_default_vertex_shaders(fragment, modules)
        if len(candidates) != 1:
            inputs = "; its float inputs are (u, v, 1, 1)" * bool(list_located_variables(fragment.entry_point.inputs))
            assumptions.append(f"`{fragment.label}` is drawn on a full-screen triangle{inputs}")
            return [fragment]
        (vertex,) = candidates
        assumptions.append(f"`{fragment.label}` is drawn with the vertex entry point `{vertex.label}`")
    elif not _are_linkable(vertex, fragment):
        message = f"the outputs of `{vertex.label}` do not match the inputs of `{fragment.label}` in location and type"
        raise configuration.create_error(path, message)
    return [vertex, fragment]


def _select_fragment(
    vertex: Shader, fragments: Sequence[Shader], configuration: RunConfiguration, path: ValuePath
) -> Shader:
    match _list_matching_stages(vertex, fragments):
        case [fragment]:
            return fragment
        case []:
            raise configuration.create_error(path, f"no fragment entry point matches the outputs of `{vertex.label}`")
        case matches:
            message = f"several fragment entry points match the outputs of `{vertex.label}`"
            raise configuration.create_error(path, message, f"select one of {_format_labels(matches)}")
