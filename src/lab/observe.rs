//! Collects the evidence from a paused guest, and turns it into an observation.

use std::cell::RefCell;

use anyhow::Result;
use image::ImageEncoder;
use image::codecs::png::{CompressionType, FilterType, PngEncoder};

use super::guest::{Guest, Kernel, Rest};
use super::observation::{ColorRun, Observation, Outcome, Png, Screen, ScreenMode};
use super::watch::is_black;
use crate::diagnose::{self, Evidence};
use crate::screen::{PLAIN, TextScreen};
use crate::text;
use crate::vm::state::Activity;

/// Of each port's output; checks see far more.
const MAX_OUTPUT_CHARACTERS: usize = 4000;
const MAX_COLOR_RUNS: usize = 400;
const BUS_MASTER: u16 = 1 << 2;

impl Guest<'_> {
    /// Lends the rules all that they may look at.
    pub(super) fn with_evidence<T>(
        &mut self,
        text: Option<&TextScreen>,
        screen_is_blank: bool,
        rules: impl FnOnce(&Evidence<'_>) -> T,
    ) -> Result<T> {
        let (session, state) = (&*self.session, self.machine.state()?);
        let ports = self.machine.output()?;
        let has_other_output =
            ports.serial.total + ports.debug.total > 0 || session.peer.as_ref().is_some_and(|peer| peer.counts().0 > 0);
        let machine = RefCell::new(&mut *self.machine);
        Ok(rules(&Evidence {
            state: &state,
            executable: session.kernel.executable(),
            memory: &|address, length| machine.borrow_mut().read_memory(address, length).ok().flatten(),
            source: &|path| session.kernel.source(path),
            text,
            screen_is_blank,
            has_other_output,
            is_still: matches!(session.rest, Rest::Still | Rest::Stuck),
            is_stuck: session.rest == Rest::Stuck,
            got_keys: session.got_keys,
            got_mouse: session.got_mouse,
        }))
    }

    /// Everything but the checks and the timings.
    pub(super) fn observe(&mut self) -> Result<Observation> {
        let (text, picture) = (self.machine.text_screen()?, self.machine.picture()?);
        let blank = text.as_ref().map_or_else(|| is_black(&picture), TextScreen::is_blank);
        let (finding, activity) = self.with_evidence(text.as_ref(), blank, |evidence| {
            (diagnose::diagnose(evidence), evidence.state.activity.clone())
        })?;
        let (exception, exception_detail) = finding.exception().unzip();
        let ports = self.machine.output()?;
        let mut frames = finding.frames.into_iter();
        let mut observation = Observation {
            outcome: match activity {
                Activity::Crashed(_) => Outcome::Crashed,
                Activity::Halted | Activity::PoweredOff => Outcome::Halted,
                Activity::Idle => Outcome::Idle,
                Activity::Running => Outcome::Running,
            },
            exception,
            exception_detail,
            location: frames.next(),
            backtrace: frames.collect(),
            polling: finding.polled_port.map(diagnose::port_name),
            diagnosis: finding.diagnosis,
            screen: Some(Screen {
                mode: if text.is_some() { ScreenMode::Text } else { ScreenMode::Graphics },
                width: picture.width(),
                height: picture.height(),
                text: text.as_ref().map(TextScreen::text).unwrap_or_default(),
                colors: text.as_ref().map(color_runs).unwrap_or_default(),
                blank,
                changing: self.session.rest == Rest::Changing,
            }),
            png: Some(png(&picture)?),
            serial: text::clip(&ports.serial.text(), MAX_OUTPUT_CHARACTERS),
            debug_output: text::clip(&ports.debug.text(), MAX_OUTPUT_CHARACTERS),
            faults_for_ever: self.is_storming(),
            boot: Some(self.session.boot),
            guest_ms: self.machine.guest_time().as_millis() as u64,
            ..Observation::default()
        };
        if let Kernel::Built(build) = &self.session.kernel {
            observation.diagnostics = build.warnings.clone();
        }
        self.add_network(&mut observation)?;
        Ok(observation)
    }

    fn add_network(&mut self, observation: &mut Observation) -> Result<()> {
        let Some(peer) = &mut self.session.peer else { return Ok(()) };
        observation.packets = peer.take_lines();
        // Without bus mastering an e1000 sends nothing at all, which only a step shows to be wrong.
        if peer.counts() == (0, 0) && !self.session.got_network_step {
            return Ok(());
        }
        observation.capture = Some(peer.pcap()?);
        let fault = match self.machine.nic_command()? {
            Some(command) if command & BUS_MASTER == 0 => Some(
                "Bus mastering is off, so the network card can neither read nor write the kernel's buffers. Set bit 2 of its PCI command register (offset 4).",
            ),
            _ => peer.first_fault(),
        };
        if let Some(fault) = fault {
            observation.diagnosis = format!("{} {fault}", observation.diagnosis).trim_start().to_owned();
        }
        Ok(())
    }
}

pub(super) fn png(picture: &image::RgbImage) -> Result<Png> {
    let mut png = Vec::new();
    let encoder = PngEncoder::new_with_quality(&mut png, CompressionType::Fast, FilterType::Up);
    encoder.write_image(picture, picture.width(), picture.height(), image::ExtendedColorType::Rgb8)?;
    Ok(png.into())
}

/// A space on black looks the same in any ink, so it joins the run beside it or none.
fn color_runs(screen: &TextScreen) -> Vec<ColorRun> {
    let mut runs: Vec<ColorRun> = Vec::new();
    for (row, cells) in screen.rows().enumerate() {
        let shown =
            cells.iter().enumerate().filter(|(_, cell)| cell.visible_glyph() != ' ' || cell.attribute >> 4 != 0);
        for (column, cell) in shown {
            match runs.last_mut() {
                Some(run)
                    if (run.row, run.attribute) == (row, cell.attribute)
                        && (run.column + run.length == column || run.attribute >> 4 == 0) =>
                {
                    run.length = column + 1 - run.column;
                }
                _ => runs.push(ColorRun { row, column, length: 1, attribute: cell.attribute }),
            }
        }
    }
    runs.retain(|run| run.attribute != PLAIN);
    runs.truncate(MAX_COLOR_RUNS);
    runs
}
