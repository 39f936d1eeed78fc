//! The way from the tools to the lab: each build is cleared, gets a checkpoint and is recorded.

use anyhow::Result;

use super::feedback::Detail;
use super::{ToolResult, Toolbox};
use crate::check::Step;
use crate::event::Event;
use crate::lab::observation::{Diagnostic, Severity};
use crate::lab::{Boot, Observation, Patience, Trial};
use crate::workbench::outputs;
use crate::workspace::checkpoints::Checkpoint;
use crate::workspace::{Selection, Sources};

impl Toolbox {
    /// Builds, and boots afresh.
    pub(super) fn boot(&mut self, trial: &Trial<'_>) -> Result<Observation> {
        self.turn.untried = false;
        self.clearance.build()?;
        self.clearance.boot()?;
        // With no sources there is nothing to keep, and the lab says so.
        let checkpoint = if self.workspace.source_names()?.is_empty() { None } else { Some(self.save_checkpoint()?) };
        let observation = self.lab.run(&self.sources()?, trial)?;
        self.publish()?;
        if let Some(number) = checkpoint {
            let worked = observation.is_sound();
            if worked {
                self.checkpoints.mark_worked()?;
                self.bookmark.note_good(&self.workspace, number)?;
            }
            self.events.emit(Event::Checkpoint { number, worked })?;
        }
        self.lessons.booted();
        self.record(observation, trial.steps)
    }

    /// The quick boot of the inner loop.
    pub(super) fn glance(&mut self, steps: &[Step]) -> Result<Observation> {
        self.boot(&Trial { boot: Boot::Direct, steps, patience: Patience::Glance })
    }

    /// Goes on with the guest, or with a fresh one if it does not run the present sources.
    pub(super) fn drive(&mut self, steps: &[Step]) -> Result<Observation> {
        if self.turn.untried || !self.lab.is_running(&self.sources()?) {
            return self.glance(steps);
        }
        let observation = self.lab.drive(steps)?;
        self.record(observation, steps)
    }

    /// Builds without booting. Returns whether that worked, and what the tools said.
    pub(super) fn compile(&mut self) -> Result<(bool, Vec<Diagnostic>)> {
        self.clearance.build()?;
        let number = self.save_checkpoint()?;
        let diagnostics = self.lab.compile(&self.sources()?)?;
        self.publish()?;
        let built = diagnostics.iter().all(|diagnostic| diagnostic.severity != Severity::Error);
        self.events.emit(Event::Checkpoint { number, worked: self.bookmark.last_good() == Some(number) })?;
        if !built {
            self.turn.untried = false;
            self.record(Observation { diagnostics: diagnostics.clone(), ..Observation::default() }, &[])?;
        }
        Ok((built, diagnostics))
    }

    /// How the changed sources run; empty if the model knows already.
    pub(super) fn try_changes(&mut self) -> Result<ToolResult> {
        if !self.turn.untried {
            return Ok(ToolResult::default());
        }
        let observation = self.glance(&[])?;
        self.tell(&observation, Detail::News)
    }

    pub(super) fn sources(&self) -> Result<Sources> {
        Ok(self.workspace.sources()?.selecting(self.selection.clone()))
    }

    fn publish(&self) -> Result<()> {
        outputs::publish(&self.workspace, self.lab.image())?.into_iter().try_for_each(|note| self.events.inform(note))
    }

    fn record(&mut self, mut observation: Observation, steps: &[Step]) -> Result<Observation> {
        outputs::save(&self.workspace, &self.config, &mut observation)?;
        self.events.emit(Event::Observed { observation: Box::new(observation.clone()) })?;
        self.learn_from(&observation, steps)?;
        self.observation = Some(observation.clone());
        Ok(observation)
    }

    pub(super) fn save_checkpoint(&mut self) -> Result<u32> {
        self.checkpoints.save(&self.task.run, self.selection.clone())
    }

    pub(super) fn select(&mut self, selection: Selection) {
        self.selection = selection;
    }

    /// Builds from the files that a checkpoint was built from, if they are still there.
    pub(super) fn select_as(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        let names = self.workspace.source_names()?;
        self.select(match checkpoint.roots.clone() {
            Selection::Main(file) if names.contains(&file) => Selection::Main(file),
            Selection::Files(files) if files.iter().all(|file| names.contains(file)) => Selection::Files(files),
            _ => Selection::Auto,
        });
        Ok(())
    }

    /// A resumed run goes on with its kernel. So does a new one, unless the user has changed the sources since.
    pub(super) fn recover_selection(&mut self) -> Result<()> {
        match self.checkpoints.last().cloned() {
            Some(last) if last.run == self.task.run || self.checkpoints.is_up_to_date()? => self.select_as(&last)?,
            _ => self.select(Selection::Auto),
        }
        Ok(())
    }
}
