from pathlib import Path

import click

from rgpu_core import TEMPLATE_KINDS, TemplateKind, create_project
from rgpu_tui.cli.session import CliSession, add_common_options
from rgpu_tui.formatting import escape_line, format_command
lazy from rgpu_core.schema.document import convert_document
lazy from rgpu_core.schema.workspace import ProjectDocument


@click.command("new")
@click.argument("directory", type=click.Path(path_type=Path))
@click.option("--kind", type=click.Choice(TEMPLATE_KINDS, case_sensitive=False), default="compute", show_default=True)
@add_common_options
def run_new(session: CliSession, directory: Path, kind: TemplateKind) -> None:
    """Create a shader crate, a crate shared by the GPU and the CPU, and a host program on stable Rust.

    DIRECTORY becomes a new workspace. Inside an existing workspace, it becomes the shader crate, and the other two
    crates are its siblings.

    \b
    Examples:
      rgpu-tui new first
      rgpu-tui new crates/triangle --kind graphics
    """
    project = create_project(directory, kind, session.create_job())
    width = max(map(len, (project.shaders, project.shared, project.host)))
    requires_cd = project.new_workspace and project.root != Path.cwd()
    app_key = "P draws the shaders" if kind == "graphics" else "b builds"
    lines = [
        f"{'Created the workspace' if project.new_workspace else 'Added three crates to'} {project.root}",
        f"  {project.shaders:{width}}  {kind} shaders, on spirv-std = {project.spirv_std}",
        f"  {project.shared:{width}}  code for both the GPU and the CPU",
        f"  {project.host:{width}}  runs the shaders through Vulkan, on your default Rust toolchain",
        "",
        "Next:",
        *([f"  {format_command(['cd', str(directory)])}"] if requires_cd else []),
        f"  rgpu-tui          # opens the app; {app_key}, and offers to install missing tools",
        f"  cargo run -p {project.host}",
    ]
    session.print_result(lambda: convert_document(ProjectDocument, project), map(escape_line, lines))
