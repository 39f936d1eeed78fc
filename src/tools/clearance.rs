//! What must be settled before an action: the security hold, and each gate with the diff that it shows.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow};

use super::writing::diff;
use crate::approval::Gates;
use crate::audit::{Standing, Watch};
use crate::config::{Config, Gate};
use crate::error::Refusal;
use crate::event::Events;
use crate::workspace::Workspace;

type Texts = BTreeMap<String, String>;

pub(super) struct Clearance {
    workspace: Workspace,
    events: Events,
    gates: Gates,
    watch: Watch,
    override_hold: bool,
    /// A hold that nobody has lifted. The watch reports it once; it stands for every later goal.
    hold: Option<String>,
    /// The sources when the goal began, if a gate will show a diff.
    at_start: Texts,
    allowed_to_boot: Option<Texts>,
}

impl Clearance {
    pub(super) fn new(workspace: &Workspace, config: &Config, events: &Events) -> Result<Self> {
        Ok(Self {
            workspace: workspace.clone(),
            events: events.clone(),
            gates: Gates::new(config)?,
            watch: Watch::default(),
            override_hold: config.override_hold,
            hold: None,
            at_start: Texts::new(),
            allowed_to_boot: None,
        })
    }

    pub(super) fn begin(&mut self) -> Result<()> {
        if self.gates.asks(Gate::Boot) || self.gates.asks(Gate::Finish) {
            self.at_start = self
                .workspace
                .sources()?
                .texts()
                .map(|(name, text)| (name.to_owned(), text.to_owned()))
                .collect::<BTreeMap<_, _>>();
        }
        self.build()
    }

    /// A hold that is not overridden ends the run.
    pub(super) fn build(&mut self) -> Result<()> {
        match self.watch.consult()? {
            Some(Standing::Hold(hold)) => self.hold = Some(hold),
            Some(Standing::Unknown(text)) => {
                self.hold = None;
                self.events.inform(text)?;
            }
            Some(Standing::Clear) => self.hold = None,
            None => {}
        }
        let Some(hold) = &self.hold else { return Ok(()) };
        let held = || anyhow!("security hold: {hold}\nUpgrade, or pass --override-hold to run all the same.");
        if !self.override_hold {
            if !self.gates.asks(Gate::Hold) {
                return Err(held());
            }
            let answer = self.gates.pass(Gate::Hold, &format!("Override the security hold: {hold}"), "");
            answer.map_err(|error| if error.is::<Refusal>() { held() } else { error })?;
        }
        self.events.warn(format!("the security hold is overridden: {hold}"))?;
        self.hold = None;
        Ok(())
    }

    pub(super) fn overwrite(&mut self, name: &str, diff: &str) -> Result<()> {
        if self.gates.asks(Gate::Overwrite) && self.workspace.is_users(name)? {
            self.gates.pass(Gate::Overwrite, &format!("Overwrite your file os/{name}"), diff)?;
        }
        Ok(())
    }

    /// A yes holds until the sources change.
    pub(super) fn boot(&mut self) -> Result<()> {
        if !self.gates.asks(Gate::Boot) {
            return Ok(());
        }
        let now = self
            .workspace
            .sources()?
            .texts()
            .map(|(name, text)| (name.to_owned(), text.to_owned()))
            .collect::<BTreeMap<_, _>>();
        if self.allowed_to_boot.as_ref() != Some(&now) {
            let changes = diff_all(self.allowed_to_boot.as_ref().unwrap_or(&self.at_start), &now);
            self.gates.pass(Gate::Boot, "Build and boot the kernel", &changes)?;
            self.allowed_to_boot = Some(now);
        }
        Ok(())
    }

    pub(super) fn finish(&mut self, reason: &str) -> Result<()> {
        if !self.gates.asks(Gate::Finish) {
            return Ok(());
        }
        let changes = diff_all(
            &self.at_start,
            &self
                .workspace
                .sources()?
                .texts()
                .map(|(name, text)| (name.to_owned(), text.to_owned()))
                .collect::<BTreeMap<_, _>>(),
        );
        self.gates.pass(Gate::Finish, &format!("Finish the run. {reason}"), &changes)
    }
}

pub(super) fn diff_all(before: &Texts, after: &Texts) -> String {
    let names: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
    let text = |texts: &Texts, name: &str| texts.get(name).cloned().unwrap_or_default();
    names.into_iter().map(|name| diff(name, &text(before, name), &text(after, name))).collect()
}
