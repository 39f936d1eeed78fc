//! maraging-loop: a local model writes an x86 kernel; this program builds, boots and proves it.

mod agent;
mod approval;
mod audit;
mod author;
mod bench;
mod build;
mod calc;
mod cancel;
mod check;
mod cli;
mod config;
mod diagnose;
mod error;
mod event;
mod journal;
mod keys;
mod lab;
mod lint;
mod llm;
mod mcp;
mod memory;
mod nats;
mod net;
mod packets;
mod process;
mod proof;
mod provision;
mod report;
mod screen;
mod secrets;
mod symbols;
mod target;
mod text;
mod tools;
mod vision;
mod vm;
mod workbench;
mod workspace;

fn main() -> std::process::ExitCode {
    std::process::ExitCode::from(cli::run() as u8)
}

/// The same quick cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(386),
        failure_persistence: None,
        ..Default::default()
    }
}
