//! Rebuilds the program when a file is added to a folder that it embeds.

fn main() {
    for folder in ["os/runtime", "os/references", "tasks"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
