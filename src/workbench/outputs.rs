//! Puts what the lab has made and seen where users look for it.

use anyhow::Result;

use crate::build::grub_config;
use crate::config::Config;
use crate::lab::{Image, Observation};
use crate::workspace::{Product, STATE, Workspace};

const CAPTURE: &str = "network.pcap";

/// Saves the screenshot and the capture, and notes their paths in the observation.
pub(crate) fn save(workspace: &Workspace, config: &Config, observation: &mut Observation) -> Result<()> {
    if let Some(png) = &observation.png {
        observation.screenshot = Some(workspace.save_screenshot(png, config.max_screenshots)?);
    }
    if let Some(capture) = observation.capture.take() {
        workspace.put(STATE, CAPTURE, &capture)?;
        observation.pcap = Some(format!("{STATE}/{CAPTURE}"));
    }
    Ok(())
}

/// Writes `os/kernel.bin`, and with an ISO `os/os.iso` and `isodir/`. Our ISO of an earlier kernel is removed.
/// Returns a note for each file of the user's that was moved aside.
pub(crate) fn publish(workspace: &Workspace, image: Option<Image<'_>>) -> Result<Vec<String>> {
    let Some(Image { kernel, iso }) = image else { return Ok(Vec::new()) };
    let product = |folder, name| Product::at(workspace, folder, name);
    let mut notes = Vec::new();
    if !product("os", "kernel.bin").holds(kernel) {
        product("os", "os.iso").remove()?;
        notes.extend(product("os", "kernel.bin").write(kernel)?);
    }
    if let Some(iso) = iso {
        notes.extend(product("os", "os.iso").write(&std::fs::read(iso)?)?);
        notes.extend(product("isodir/boot", "kernel.bin").write(kernel)?);
        // The user's own build may need theirs where it is.
        let menu = product("isodir/boot/grub", "grub.cfg");
        if !menu.is_users() {
            menu.write(grub_config(kernel).as_bytes())?;
        }
    }
    Ok(notes)
}
