//! Examines this machine: the user, the sandbox, the tools, and a real build and boot.

use anyhow::{Context, Result, bail};

use super::{Findings, Status};
use crate::config::{Config, Nic, Sandbox};
use crate::verify::{Boot, Lab, Outcome, Patience, Step, Trial};
use crate::workspace::{SourceName, Workspace};
use crate::{process, text};

const PROBE_KERNEL: &str = include_str!("probe.c");
const MAX_BRIEF_CHARS: usize = 400;

/// The names that each tool goes by, and the Debian packages that have it.
const TOOLS: [(&[&str], &str); 5] = [
    (&["i686-elf-gcc", "i686-linux-gnu-gcc", "gcc"], "gcc-multilib"),
    (&["i686-elf-ld", "i686-linux-gnu-ld", "ld"], "binutils"),
    (&["grub2-mkrescue", "grub-mkrescue"], "grub-common grub-pc-bin"),
    (&["xorriso"], "xorriso"),
    (&["VBoxManage", "qemu-system-x86_64", "qemu-system-i386"], "qemu-system-x86"),
];

pub(super) fn examine(config: &Config, findings: &mut Findings) -> Result<()> {
    if rustix::process::geteuid().is_root() {
        findings.add(
            "user",
            Status::Warning,
            "root, so a flaw in a guard would expose everything. Run as an ordinary user.",
        );
    } else {
        findings.add("user", Status::Ok, "not root");
    }
    let gaps = match config.sandbox {
        Sandbox::None => Some("none, so the compiler can read any file of yours. Pass --sandbox seccomp.".into()),
        _ => process::unenforced(),
    };
    match gaps {
        Some(gaps) => findings.add("sandbox", Status::Warning, &gaps),
        None => findings.add("sandbox", Status::Ok, &config.sandbox.to_string()),
    }
    if which::which("nasm").is_err() {
        findings.add("nasm", Status::Warning, "missing, so .asm files cannot be built: sudo apt-get install nasm");
    }
    if findings.check("tools", tools())? {
        findings.check("vm", boot_probe(config))?;
    }
    Ok(())
}

/// Names all that are missing at once; a build would stop at the first.
fn tools() -> Result<String> {
    let (mut found, mut missing, mut packages) = (Vec::new(), Vec::new(), Vec::new());
    for (names, package) in TOOLS {
        let installed: Vec<&str> = names.iter().copied().filter(|name| which::which(name).is_ok()).collect();
        if installed.is_empty() {
            missing.extend(names.last().copied());
            packages.push(package);
        }
        found.extend(installed);
    }
    if !missing.is_empty() {
        bail!("missing: {}. On Debian or Ubuntu: sudo apt-get install {}", missing.join(", "), packages.join(" "));
    }
    Ok(found.join(", "))
}

/// Takes the whole path of a proof, in a workspace of its own.
fn boot_probe(config: &Config) -> Result<String> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder. Set TMPDIR to one that is writable")?;
    let workspace = Workspace::open(folder.path())?;
    workspace.write(&SourceName::parse("kernel.c")?, PROBE_KERNEL)?;
    let mut lab = Lab::new(&workspace, &Config { video: None, nic: Nic::None, ..config.clone() })?;
    let steps = [
        Step::ExpectText("screen works".into()),
        Step::ExpectSerial("serial works".into()),
        Step::Keys("a".into()),
        Step::ExpectSerial("scan code 1e".into()),
    ];
    let seen = lab.run(&Trial { boot: Boot::Iso, steps: &steps, patience: Patience::Glance })?;
    lab.stop()?;
    let machine = lab.machine_name();
    if seen.outcome == Outcome::BuildFailed {
        let errors: Vec<String> = seen.diagnostics.iter().map(ToString::to_string).collect();
        let errors = text::clip(&errors.join("\n"), MAX_BRIEF_CHARS);
        bail!("a known kernel does not build. Reinstall gcc-multilib and binutils.\n{errors}");
    }
    if !seen.passed() {
        let trouble = match seen.checks.iter().take_while(|check| check.passed).count() {
            _ if !seen.is_sound() => "crashed",
            0 => "showed nothing on the screen",
            1 => "sent nothing through the serial port",
            _ => "did not get a typed key",
        };
        let advice = "On a slow machine raise --timeout; else try the other --backend.";
        bail!("{}", format!("a known kernel {trouble} on {machine}. {advice}\n{}", seen.diagnosis).trim_end());
    }
    Ok(format!("{machine} booted a GRUB ISO; the screen, the keyboard and the serial port work"))
}
