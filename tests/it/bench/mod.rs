//! The reference kernels, the isolated network, the tasks and the `bench` command.

mod attempts;
mod network;
mod references;
mod tasks;

use crate::support::repository;

fn reference(name: &str) -> String {
    std::fs::read_to_string(repository().join("os/references").join(name)).unwrap()
}

/// The sorted names in a folder of the repository.
fn names_in(folder: &str) -> Vec<String> {
    let entries = repository().join(folder).read_dir().unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// The reference kernels, without `.c`.
fn reference_names() -> Vec<String> {
    names_in("os/references").iter().filter_map(|name| Some(name.strip_suffix(".c")?.to_owned())).collect()
}
