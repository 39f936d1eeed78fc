//! What a build or a loader said against a kernel.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Diagnostic {
    pub(crate) severity: Severity,
    pub(crate) file: Option<String>,
    pub(crate) line: Option<u32>,
    pub(crate) message: String,
    /// The text of that line.
    pub(crate) source: Option<String>,
}

impl Diagnostic {
    pub(crate) fn error(file: Option<&str>, message: String) -> Self {
        Self { severity: Severity::Error, file: file.map(Into::into), line: None, message, source: None }
    }

    pub(crate) fn warning(file: &str, message: String) -> Self {
        Self { severity: Severity::Warning, ..Self::error(Some(file), message) }
    }

    pub(crate) fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub(crate) fn is_of_the_linker(&self) -> bool {
        self.missed_symbol().is_some() || self.doubled_symbol().is_some()
    }

    pub(crate) fn missed_symbol(&self) -> Option<&str> {
        let rest =
            ["undefined reference to", "undefined symbol:"].iter().find_map(|words| self.message.split_once(words));
        text::words(rest?.1).next()
    }

    /// The compiler's flag without which code for Linux is made, if that is why a symbol is missed.
    pub(crate) fn missed_flag(&self) -> Option<&'static str> {
        match self.missed_symbol()? {
            "__stack_chk_fail" | "__stack_chk_fail_local" => Some("-fno-stack-protector"),
            "_GLOBAL_OFFSET_TABLE_" => Some("-fno-pie"),
            _ => None,
        }
    }

    pub(crate) fn doubled_symbol(&self) -> Option<&str> {
        text::words(self.message.split_once("multiple definition of")?.1).next()
    }

    /// The words within its quotations.
    pub(crate) fn quoted(&self) -> impl Iterator<Item = &str> {
        self.message.split(['\'', '‘', '’', '`']).skip(1).step_by(2).flat_map(text::words)
    }

    pub(crate) fn undeclared_name(&self) -> Option<&str> {
        self.quoted().next().filter(|_| {
            self.says(&["implicit declaration", "unknown type name", "undeclared", "' not defined", "' undefined"])
        })
    }

    pub(crate) fn is_a_redefinition(&self) -> bool {
        self.says(&["redefinition", "redeclaration"])
    }

    pub(crate) fn is_a_clash(&self) -> bool {
        self.says(&["conflicting types", "redefinition with different types"])
    }

    pub(crate) fn is_of_syntax(&self) -> bool {
        self.says(&["expected "])
    }

    /// It may take a name or a value to mend it.
    pub(crate) fn is_about_a_lack(&self) -> bool {
        self.undeclared_name().is_some() || self.says(&["too few", "requires"])
    }

    /// A warning of code that builds, but can hardly be what was meant.
    pub(crate) fn is_of_nonsense(&self) -> bool {
        let types = [
            "incompatible pointer",
            "makes pointer from",
            "makes integer from",
            "defaults to 'int'",
            "declared 'inline'",
        ];
        self.says(&types) || self.says(&["has no effect", "with no effect", "implicit declaration", "label alone"])
    }

    /// Only taking something out can mend it.
    pub(crate) fn is_about_a_surplus(&self) -> bool {
        self.is_a_redefinition() || self.says(&["multiple definition", "duplicate", "unused", "not used", "too many"])
    }

    fn says(&self, any_of: &[&str]) -> bool {
        any_of.iter().any(|words| self.message.contains(words))
    }
}

/// As in `kernel.c:4: error: expected ';'`.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{file}:{line}: ")?,
            (Some(file), None) => write!(f, "{file}: ")?,
            (None, _) => {}
        }
        write!(f, "{}: {}", if self.is_error() { "error" } else { "warning" }, self.message)
    }
}
