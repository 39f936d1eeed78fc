//! Everything that the loop itself says to the model. The longer texts are in `prompts/`.

use super::claim::{self, Claim};
use crate::check::Step;
use crate::config::{Config, Nic, ToolSet};
use crate::{packets, text};

pub(super) const MACHINE: &str = include_str!("../../prompts/machine.md");

pub(super) const WRITE: &str = "Write kernel.c in one code block.";
pub(super) const REWRITE: &str = "Fix it. Write the whole kernel.c in one code block.";
pub(super) const NO_CODE: &str = "That held no kernel. Write the whole kernel.c, with kernel_main, in one code block.";
pub(super) const CODE_CUT_OFF: &str =
    "That ran on too long, and was cut off. Write a shorter kernel.c in one code block.";
/// It quotes no sample, which a small model would take for the answer.
pub(super) const NO_CLAIM: &str =
    "First reply only with JSON, as in your first reply: the exact text that the screen must show, or [] for none.";
pub(super) const NO_CALL: &str = "Text alone does nothing. Call a tool, or `finish` if the goal is met.";
pub(super) const CALLS_CUT_OFF: &str =
    "Your reply ran on too long, and was cut off. Take smaller steps: write several files, or edit in parts.";
pub(super) const OVERTHOUGHT: &str = "Your reply was empty or all reasoning. Think less, and act now.";
pub(super) const OVERTAKEN: &str = "The sources changed before this call was done, so it may not have run.";

/// More names than these would crowd a small context, and the model can list them.
const MAX_NAMES: usize = 30;
const MAX_CHECKS_CHARACTERS: usize = 2400;

/// How guided mode opens: its instructions, and one goal carried through.
pub(super) struct Lesson {
    pub(super) system: String,
    pub(super) goal: &'static str,
    pub(super) claim: Claim,
    pub(super) reply: &'static str,
}

pub(super) fn lesson(goal: &str) -> Lesson {
    if claim::is_about_keys(goal) {
        return Lesson {
            system: paragraphs([include_str!("../../prompts/guided-keys.md"), MACHINE]),
            goal: "for each key that is typed, print `ascii: N`, where N is its code",
            claim: Claim { keys: "a".into(), texts: vec!["ascii: 97".into()] },
            reply: include_str!("../../prompts/guided-keys-example.md"),
        };
    }
    if claim::is_about_graphics(goal) {
        return Lesson {
            system: paragraphs(["You write bare-metal i386 kernels in C.", MACHINE]),
            goal: "in 800x600 graphics, draw an orange bar at (10, 20), 100 pixels wide and 8 high",
            claim: Claim::default(),
            reply: include_str!("../../prompts/guided-graphics-example.md"),
        };
    }
    Lesson {
        system: paragraphs([include_str!("../../prompts/guided.md")]),
        goal: "display welcome aboard in cyan on the screen",
        // In lower case, since small models are only too ready to capitalise.
        claim: Claim { keys: String::new(), texts: vec!["welcome aboard".into()] },
        reply: include_str!("../../prompts/guided-example.md"),
    }
}

pub(crate) fn system(mode: ToolSet, config: &Config, references: &[String]) -> String {
    let method = match mode {
        ToolSet::Classic => include_str!("../../prompts/classic.md"),
        _ => include_str!("../../prompts/system.md"),
    };
    paragraphs([
        method,
        MACHINE,
        &settings(config),
        &titled("Working examples to read; editing one makes a copy of it your kernel:", &list(references)),
    ])
}

/// What the user's settings change about the machine. Empty by default.
pub(super) fn settings(config: &Config) -> String {
    let video = config.video.map(|mode| {
        format!(
            "The screen starts in {} graphics, framebuffer 0xE0000000; there is no text screen.",
            String::from(mode)
        )
    });
    let nic = (config.nic != Nic::None).then(|| {
        let (card, mac) = (config.nic, packets::GUEST_MAC);
        format!("An {card} network card is on the PCI bus, MAC {mac}. You are 10.0.2.15; the only peer is 10.0.2.2.")
    });
    let frozen = config.freeze_sources.then(|| "The sources are frozen: reach the goal by giving input.".to_owned());
    [video, nic, frozen].into_iter().flatten().collect::<Vec<_>>().join("\n")
}

pub(super) fn goal(goal: &str) -> String {
    format!("Goal: {}", goal.trim())
}

pub(crate) fn checks(checks: &[Step]) -> String {
    let lines = checks.iter().map(Step::to_string).collect::<Vec<_>>().join("\n");
    titled("The user's checks must pass, in this order:", &text::clip(&lines, MAX_CHECKS_CHARACTERS))
}

pub(super) fn files(names: &[String]) -> String {
    format!("Files: {}", if names.is_empty() { "none yet".into() } else { list(names) })
}

pub(super) fn edited(names: &[String]) -> String {
    format!("The user has changed {}. Keep those changes, and work from what is there now.", list(names))
}

pub(super) fn summary(words: usize) -> String {
    format!(include_str!("../../prompts/summary.md"), words = words)
}

/// Empty if the body is.
pub(super) fn titled(title: &str, body: &str) -> String {
    if body.trim().is_empty() { String::new() } else { format!("{title}\n{body}") }
}

/// Joins the parts that are not empty.
pub(crate) fn paragraphs(parts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let parts = parts.into_iter().map(|part| part.as_ref().trim_end().to_owned());
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

fn list(names: &[String]) -> String {
    let shown: Vec<_> = names.iter().take(MAX_NAMES).map(|name| text::one_line(name, 100)).collect();
    match names.len() - shown.len() {
        0 => shown.join(" "),
        more => format!("{} and {more} more", shown.join(" ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::RUNTIME;

    #[test]
    fn every_function_that_the_prompt_names_is_in_its_header() {
        let (header, name) = (regex::Regex::new(r#"(?m)^"(\w+\.h)": (.*)"#), regex::Regex::new(r"(\w+\()"));
        let (lines, name): (Vec<_>, _) = (header.unwrap().captures_iter(MACHINE).collect(), name.unwrap());
        assert_eq!(lines.len(), 6);
        for line in lines {
            let declared = RUNTIME.get_file(&line[1]).unwrap().contents_utf8().unwrap();
            name.find_iter(&line[2]).for_each(|name| assert!(declared.contains(name.as_str()), "{name:?}"));
        }
    }
}
