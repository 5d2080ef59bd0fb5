"""A workspace whose shader stores one marker for each kind of input, with a model of the expected markers."""

import os
import shutil

from tests.compile.helpers import (
    OLD_TIMESTAMPS,
    SPIRV_STD,
    WORKSPACE,
    Project,
    create_library_source,
    create_shader_source,
    format_package,
)
from tests.support import write_files

# The number of values of each kind. Its marker is `get_base_marker(kind)` plus its value.
VALUE_COUNTS = {
    "source": 4,
    "included file": 4,
    "path dependency": 4,
    "dependency feature": 2,
    "dependency path": 2,
    "dependency version": 4,
    "module layout": 4,
    "file symlink": 2,
    "directory symlink": 2,
    "script source": 4,
    "script file": 4,
    "script directory": 4,
    "macro source": 4,
    "capability": 2,
    "git revision": 2,
    "git script file": 4,
    "git patch": 2,
    "config variable": 4,
    "config script variable": 4,
    "config macro variable": 4,
    "config patch": 2,
    "SOURCE_VARIABLE": 4,
    "SCRIPT_VARIABLE": 4,
    "MACRO_VARIABLE": 4,
}
VARIABLE_KINDS = [kind for kind in VALUE_COUNTS if kind.isupper()]

SCRIPT = """fn main() {
    println!("cargo:rerun-if-changed=value.txt");
    println!("  cargo::rerun-if-changed=entries");
    let values = [
        SOURCE_VALUE,
        std::fs::read_to_string("value.txt").unwrap().parse().unwrap(),
        std::fs::read_dir("entries").unwrap().count() - 1,
        std::env::var("SCRIPT_VARIABLE").unwrap_or_default().len(),
    ];
    std::fs::write(std::env::var("OUT_DIR").unwrap() + "/values.rs", format!("{values:?}")).unwrap();
}"""
# The predicate appears in no source file.
MACRO = """#[proc_macro]
pub fn values(_: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let variable = std::env::var("MACRO_VARIABLE").unwrap_or_default().len();
    let config = std::env::var("CONFIG_MACRO").unwrap_or_default().len();
    format!("[SOURCE_VALUE, {variable}, {config}, cfg!(target_{} = {:?}) as u32]", "feature", "Int64").parse().unwrap()
}"""
# This build script reads two inputs of the project that depends on it, and declares only one.
GIT_SCRIPT = """fn main() {
    let path = std::env::var("PROJECT_FILE").unwrap();
    println!("cargo:rerun-if-changed={path}");
    let config = std::env::var("CONFIG_SCRIPT").unwrap_or_default().len();
    let values = format!("[{}, {config}]", std::fs::read_to_string(path).unwrap());
    std::fs::write(std::env::var("OUT_DIR").unwrap() + "/values.rs", values).unwrap();
}"""
GENERATED_VALUES = 'include!(concat!(env!("OUT_DIR"), "/values.rs"))'


def get_base_marker(kind):
    return 1000 + 100 * list(VALUE_COUNTS).index(kind)


def commit_git_revisions(repository):
    """Return the `rev` for each value of "git revision"."""
    script_values = f"pub const SCRIPT: [u32; 2] = {GENERATED_VALUES};"
    files = {"Cargo.toml": '[workspace]\nmembers = ["*"]\nexclude = [".git"]\n', "remote/build.rs": GIT_SCRIPT}
    files |= {f"{name}/Cargo.toml": format_package(name) for name in ("remote", "patched", "replaced")}
    files |= {f"{name}/src/lib.rs": create_library_source(0) for name in ("patched", "replaced")}
    return [
        repository.commit(files | {"remote/src/lib.rs": create_library_source(value, script_values)})
        for value in (0, 1)
    ]


class EditableWorkspace:
    def __init__(self, root, repository_url, revisions):
        self.project, self._repository_url, self._revisions = Project(root), repository_url, revisions
        self.values = dict.fromkeys(VALUE_COUNTS, 0)
        self._entries = {}
        self.write_sources(backdate=False)
        self.project.update_lockfile()

    def compute_markers(self):
        values = self.values | {name: len(os.environ.get(name, "")) for name in VARIABLE_KINDS}
        return {get_base_marker(kind) + value for kind, value in values.items()}

    def write_sources(self, *, backdate):
        """Write only the entries that differ. A file that moves is renamed, and keeps its mtime."""
        root, entries = self.project.root, self._list_entries()
        for name in self._entries.keys() - entries.keys():
            if moved_names := [
                new for new in entries.keys() - self._entries.keys() if entries[new] == self._entries[name]
            ]:
                (root / moved_names[0]).parent.mkdir(exist_ok=True)
                (root / name).rename(root / moved_names[0])
                self._entries[moved_names[0]] = self._entries[name]
            else:
                shutil.rmtree(root / name) if (root / name).is_dir() else (root / name).unlink()
        for name, (entry_type, content) in entries.items() - self._entries.items():
            (path := root / name).parent.mkdir(parents=True, exist_ok=True)
            if entry_type == "symlink":
                path.unlink(missing_ok=True)
                path.symlink_to(content)
            else:
                path.mkdir() if entry_type == "directory" else write_files(root, {name: content})
            if backdate:
                os.utime(path, OLD_TIMESTAMPS, follow_symlinks=False)
        self._entries = entries

    def _list_entries(self):
        values = self.values
        module_path = "module/mod.rs" if values["module layout"] % 2 else "module.rs"
        module_value = (
            f"{values['module layout'] // 2 * 2} + (file!().len() > {len('crates/gpu/src/module.rs')}) as u32"
        )
        files = {
            "Cargo.toml": WORKSPACE
            + f'exclude = ["external"]\n[patch."{self._repository_url}"]\npatched.path = "external/fork"\n',
            ".cargo/config.toml": '[env]\nPROJECT_FILE = { value = "project.txt", relative = true }\n',
            "project.txt": str(values["git script file"]),
            "included.txt": str(values["included file"]),
            "crates/gpu/Cargo.toml": self._format_shader_manifest(),
            "crates/gpu/src/lib.rs": self._format_shader(),
            f"crates/gpu/src/{module_path}": f"pub const VALUE: u32 = {module_value};",
            "crates/common/Cargo.toml": format_package(
                "common", "[features]\non = []", f"0.1.{values['dependency version']}"
            ),
            "crates/common/src/lib.rs": create_library_source(
                values["path dependency"],
                f"""pub const SCRIPT: [u32; 4] = {GENERATED_VALUES};
                pub const MACRO: [u32; 4] = macros::values!();
                pub const FEATURE: bool = cfg!(feature = "on");
                pub const VERSION: u8 = env!("CARGO_PKG_VERSION_PATCH").as_bytes()[0] - b'0';""",
            ),
            "crates/common/build.rs": SCRIPT.replace("SOURCE_VALUE", str(values["script source"])),
            "crates/common/value.txt": str(values["script file"]),
            "crates/macros/Cargo.toml": format_package("macros", "[lib]\nproc-macro = true"),
            "crates/macros/src/lib.rs": MACRO.replace("SOURCE_VALUE", str(values["macro source"])),
            # The patch applies only if its version matches the requirement.
            "external/fork/Cargo.toml": format_package("patched", version="0.1.5" if values["git patch"] else "0.2.0"),
            "external/replaced/Cargo.toml": format_package("replaced"),
            "external/replaced/src/lib.rs": create_library_source(1),
            "external/fork/src/lib.rs": create_library_source(1),
        }
        files["crates/common/Cargo.toml"] += '\n[dependencies]\nmacros.path = "../macros"\n'
        names = {
            "CONFIG_SOURCE": "config variable",
            "CONFIG_SCRIPT": "config script variable",
            "CONFIG_MACRO": "config macro variable",
        }
        config = "".join(f'env.{name} = "{"x" * values[kind]}"\n' for name, kind in names.items() if values[kind])
        config += f'patch."{self._repository_url}".replaced.path = "../../external/replaced"\n' * values["config patch"]
        # This file exists only if it has a key.
        files |= {"crates/gpu/.cargo/config.toml": config} if config else {}
        for index in (0, 1):
            files[f"external/value{index}.txt"] = str(index)
            for name in ("swapped", "linked"):
                files[f"external/{name}{index}/Cargo.toml"] = format_package(name)
                files[f"external/{name}{index}/src/lib.rs"] = create_library_source(index)
        directories = (f"crates/common/entries/{index}" for index in range(values["script directory"] + 1))
        return {
            **{name: ("file", text) for name, text in files.items()},
            **{name: ("directory", name) for name in directories},
            "link.txt": ("symlink", f"external/value{values['file symlink']}.txt"),
            "external/linked": ("symlink", f"linked{values['directory symlink']}"),
        }

    def _format_shader_manifest(self):
        values = self.values
        git_source = f'git = "{self._repository_url}", rev = "{self._revisions[values["git revision"]]}"'
        tables = f"""[dependencies]
            {SPIRV_STD}
            common = {{ path = "../common", features = {["on"] * values["dependency feature"]} }}
            swapped.path = "../../external/swapped{values["dependency path"]}"
            linked.path = "../../external/linked"
            remote = {{ {git_source} }}
            patched = {{ git = "{self._repository_url}", version = "0.1" }}
            replaced = {{ git = "{self._repository_url}" }}
            [package.metadata.rgpu]
            capabilities = {["Int64"] * values["capability"]}
        """
        return format_package("gpu", tables)

    def _format_shader(self):
        def format_length(name):
            return f'match option_env!("{name}") {{ Some(text) => text.len(), None => 0 }}'

        expressions = {
            "source": self.values["source"],
            "included file": 'include!("../../../included.txt")',
            "path dependency": "common::VALUE",
            "dependency feature": "common::FEATURE",
            "dependency path": "swapped::VALUE",
            "dependency version": "common::VERSION",
            "module layout": "module::VALUE",
            "file symlink": 'include!("../../../link.txt")',
            "directory symlink": "linked::VALUE",
            "git revision": "remote::VALUE",
            "git patch": "patched::VALUE",
            "config variable": format_length("CONFIG_SOURCE"),
            "config patch": "replaced::VALUE",
            "SOURCE_VARIABLE": format_length("SOURCE_VARIABLE"),
        }
        arrays = {
            "common::SCRIPT": ("script source", "script file", "script directory", "SCRIPT_VARIABLE"),
            "common::MACRO": ("macro source", "MACRO_VARIABLE", "config macro variable", "capability"),
            "remote::SCRIPT": ("git script file", "config script variable"),
        }
        expressions |= {kind: f"{name}[{index}]" for name, kinds in arrays.items() for index, kind in enumerate(kinds)}
        markers = (f"const {{ {get_base_marker(kind)} + ({text}) as u32 }}" for kind, text in expressions.items())
        # The optimizer cannot combine the constants of this chain.
        statements = "; *out = ".join(f"out.wrapping_mul(*out) ^ {marker}" for marker in markers)
        return create_shader_source(statements, extra="mod module;")
