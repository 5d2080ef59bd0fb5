//! Builds the shaders when they change, and generates the bindings in `shaders.rs`.

fn main() {
    let status = std::process::Command::new("rgpu-tui")
        .args(["build", "--build-script", "-p", "@SHADERS@"])
        .status()
        .expect("rgpu-tui must be on PATH");
    assert!(status.success(), "the shaders did not build");
}
