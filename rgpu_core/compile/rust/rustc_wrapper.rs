//! The `RUSTC_WRAPPER` of a GPU build. It is written in Rust so that it starts in a millisecond on every platform.
//!
//! It records each command next to its outputs, adds per-package flags, and skips the shader crates, which the caller
//! compiles itself. It must build with the oldest toolchain that a supported rust-gpu release uses.

use std::io::{BufRead, Write};
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::time::{SystemTime, UNIX_EPOCH};
use std::{env, fs, io};

fn get_setting(name: &str) -> String {
    env::var(format!("RGPU_WRAPPER_{name}")).unwrap_or_default()
}

fn find_flag_value(args: &[String], flag: &str) -> Option<String> {
    args.windows(2).find(|pair| pair[0] == flag).map(|pair| pair[1].clone())
}

fn is_gpu_command(args: &[String]) -> bool {
    find_flag_value(args, "--target").map_or(false, |target| target.contains("spirv-unknown-"))
}

/// Matches Python's `zlib.crc32`.
fn compute_crc32(text: &str) -> u32 {
    let shift = |crc: u32, _| crc >> 1 ^ if crc & 1 == 1 { 0xEDB8_8320 } else { 0 };
    !text.bytes().fold(!0, |crc, byte| (0..8).fold(crc ^ u32::from(byte), shift))
}

/// Writes NUL-terminated fields: a build id, the build directory, the working directory, the argument count, the
/// arguments, and the variables that cargo set. Inherited variables are omitted because they may be secrets.
fn write_record(path: &Path, args: &[String]) -> io::Result<()> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let mut fields = vec![
        format!("{}-{}", now.as_nanos(), process::id()),
        get_setting("BUILD_DIRECTORY"),
        env::current_dir()?.display().to_string(),
        args.len().to_string(),
    ];
    fields.extend_from_slice(args);
    let inherited: Vec<u32> = get_setting("INHERITED_CHECKSUMS").split(' ').flat_map(str::parse).collect();
    for (name, value) in env::vars_os() {
        let assignment = format!("{}={}", name.to_string_lossy(), value.to_string_lossy());
        if !assignment.starts_with("RGPU_WRAPPER_") && !inherited.contains(&compute_crc32(&assignment)) {
            fields.push(assignment);
        }
    }
    let staging_path = path.with_extension("partial");
    fs::write(&staging_path, fields.join("\0") + "\0")?;
    fs::rename(staging_path, path)
}

/// A previous output may be a hard link into the artifact cache, and must not survive a build that fails to replace it.
fn remove_outputs(out_dir: &Path, stem: &str) -> io::Result<()> {
    for entry in fs::read_dir(out_dir)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let base = name.split('.').next().unwrap_or_default();
        if (base == stem || base.strip_prefix("lib") == Some(stem)) && !entry.file_type()?.is_dir() {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

/// A `dylib` dependency would run the linker for an unused module. Returns whether the crate was a `dylib`.
fn convert_dylibs_to_rlibs(args: &mut [String]) -> bool {
    let mut was_dylib = false;
    for index in 1..args.len() {
        if args[index - 1] == "--crate-type" && args[index].ends_with("dylib") {
            args[index] = "rlib".into();
            was_dylib = true;
        } else if args[index - 1] == "--extern" && args[index].ends_with(".spv.json") {
            if let Some((name, path)) = args[index].trim_end_matches(".spv.json").split_once('=') {
                let stem = Path::new(path).file_name().unwrap_or_default().to_string_lossy();
                args[index] = format!("{name}={}", Path::new(path).with_file_name(format!("lib{stem}.rlib")).display());
            }
        }
    }
    was_dylib
}

/// Compiles `core` from the patched copy. Diagnostics and debug information keep the paths of the original.
fn redirect_to_overlay(args: &mut Vec<String>) {
    let overlay = get_setting("CORE_OVERLAY");
    let root_index = args.iter().position(|arg| Path::new(arg).ends_with("library/core/src/lib.rs"));
    if let (Some(index), false) = (root_index, overlay.is_empty()) {
        let (original, copy) = (PathBuf::from(&args[index]), Path::new(&overlay).join("src"));
        args[index] = copy.join("lib.rs").display().to_string();
        args.push(format!("--remap-path-prefix={}={}", copy.display(), original.parent().unwrap_or(&copy).display()));
    }
}

/// Adjusts and records `args`. Returns whether rustc must run.
fn prepare_command(args: &mut Vec<String>) -> io::Result<bool> {
    let is_gpu_code = is_gpu_command(args);
    if is_gpu_code {
        args.extend(get_setting("GPU_FLAGS").split_whitespace().map(String::from));
    }
    let suffix = args.iter().find_map(|arg| arg.strip_prefix("extra-filename=").map(String::from));
    let (Ok(name), Some(out_dir)) = (env::var("CARGO_CRATE_NAME"), find_flag_value(args, "--out-dir")) else {
        // A probe by cargo or by a build script, such as `rustc -vV`.
        return Ok(true);
    };
    let (out_dir, stem) = (PathBuf::from(out_dir), format!("{name}{}", suffix.unwrap_or_default()));
    remove_outputs(&out_dir, &stem)?;
    if is_gpu_code {
        let was_dylib = convert_dylibs_to_rlibs(args);
        if env::var_os("CARGO_PRIMARY_PACKAGE").is_some() {
            write_record(&Path::new(&get_setting("ROOT_RECORD_DIRECTORY")).join(format!("{stem}.rgpu")), args)?;
            return Ok(false);
        }
        if was_dylib {
            // cargo rebuilds a crate if one of its expected outputs is missing.
            fs::write(out_dir.join(format!("{stem}.spv.json")), "")?;
        }
        if name == "core" {
            redirect_to_overlay(args);
        }
        let prefix = format!("{}:", env::var("CARGO_PKG_NAME").unwrap_or_default());
        let package_flags = get_setting("PACKAGE_FLAGS");
        args.extend(package_flags.split(' ').filter_map(|item| item.strip_prefix(&prefix)).map(String::from));
    }
    write_record(&out_dir.join(format!("{stem}.rgpu")), args)?;
    Ok(true)
}

/// Compiles libm with `LIBM_OVERLAY` appended to its root, and returns whether that succeeded.
/// The root is passed on standard input, so that the unit has no inputs outside its package.
fn compile_libm_overlay(rustc: &std::ffi::OsStr, args: &[String]) -> io::Result<bool> {
    let overlay_path = get_setting("LIBM_OVERLAY");
    let is_libm = env::var("CARGO_CRATE_NAME").map_or(false, |name| name == "libm") && is_gpu_command(args);
    let Some(root) = args.iter().find(|arg| is_libm && !overlay_path.is_empty() && arg.ends_with("lib.rs")) else {
        return Ok(false);
    };
    let root_path = env::current_dir()?.join(root);
    let mut source = fs::read_to_string(&root_path)?;
    for (name, file) in [("math", "math/mod.rs"), ("libm_helper", "libm_helper.rs")] {
        let declaration = format!("mod {name};");
        source = source.replace(&declaration, &format!("#[path = {:?}] {declaration}", root_path.with_file_name(file)));
    }
    let mut child = Command::new(rustc)
        .args(args.iter().map(|arg| if arg == root { "-" } else { arg }))
        .args(["-Zcrate-attr=feature(rustc_attrs)", "-Ainternal_features"])
        // These give the source a file name in the package, so that its code is not attributed to the user.
        .env("UNSTABLE_RUSTDOC_TEST_PATH", root_path.with_file_name("rgpu_overlay.rs"))
        .env("UNSTABLE_RUSTDOC_TEST_LINE", "0")
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    // `include_bytes!` adds the original root to the dep-info file.
    source += &format!("\nconst _: &[u8] = include_bytes!({root_path:?});\n{}", fs::read_to_string(overlay_path)?);
    child.stdin.take().map_or(Ok(()), |mut stdin| stdin.write_all(source.as_bytes()))?;
    // cargo starts the dependents when it reads an artifact message. Any error is discarded.
    for line in child.stderr.take().into_iter().flat_map(|stderr| io::BufReader::new(stderr).lines()) {
        if let Some(message) = Some(line?).filter(|line| line.contains("\"artifact\":")) {
            eprintln!("{message}");
        }
    }
    let is_compiled = child.wait()?.success();
    if !is_compiled {
        eprintln!("warning: libm does not compile with rgpu-tui's overlay, so its functions are rust-gpu's");
    }
    Ok(is_compiled)
}

fn run_rustc() -> io::Result<i32> {
    let mut args: Vec<String> = env::args().skip(1).collect();
    let mut command = Command::new(args.remove(0));
    // cargo passes the arguments in a file if they exceed the system's length limit.
    let argument_file = args.first().and_then(|arg| arg.strip_prefix('@')).map(PathBuf::from);
    if let Some(path) = &argument_file {
        args = fs::read_to_string(path)?.lines().map(String::from).collect();
    }
    if !prepare_command(&mut args)? || compile_libm_overlay(command.get_program(), &args)? {
        return Ok(0);
    }
    if let Some(path) = &argument_file {
        fs::write(path, args.join("\n"))?;
        args = vec![format!("@{}", path.display())];
    }
    command.args(args);
    #[cfg(unix)]
    return Err(std::os::unix::process::CommandExt::exec(&mut command));
    #[cfg(not(unix))]
    return Ok(command.status()?.code().unwrap_or(1));
}

fn main() {
    process::exit(run_rustc().unwrap_or_else(|error| {
        eprintln!("error: rgpu-tui's rustc wrapper failed: {error}");
        1
    }));
}
