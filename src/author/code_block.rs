//! Finds the C code in a reply.

use crate::build::defines_kernel_main;

/// Each closed fenced block, with the language that it names.
fn blocks(reply: &str) -> Vec<(String, String)> {
    let mut blocks = Vec::new();
    let mut open: Option<(String, String)> = None;
    for line in reply.lines() {
        match (open.take(), line.split_once("```")) {
            (None, Some((_, rest))) if !rest.trim_start_matches('`').contains("```") => {
                open = Some((rest.trim_matches(['`', ' ']).to_lowercase(), String::new()));
            }
            (Some((language, code)), Some((before, after))) if after.trim_matches(['`', ' ']).is_empty() => {
                blocks.push((language, if before.trim().is_empty() { code } else { format!("{code}{before}\n") }));
            }
            (Some((language, code)), _) => open = Some((language, code + line + "\n")),
            (None, _) => {}
        }
    }
    blocks
}

pub(super) fn has_c(reply: &str) -> bool {
    blocks(reply).iter().any(|(language, code)| language == "c" || defines_kernel_main(code))
}

/// The last block that defines `kernel_main`, else a reply that is nothing but code.
pub(super) fn kernel(reply: &str) -> Option<String> {
    let fenced = blocks(reply).into_iter().map(|(_, code)| code).rfind(|code| defines_kernel_main(code));
    let bare = !reply.contains("```") && reply.trim_end().ends_with('}') && defines_kernel_main(reply);
    fenced.or_else(|| bare.then(|| format!("{}\n", reply.trim())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const CODE: &str = "void kernel_main(void) {\n}\n";

    #[test]
    fn the_kernel_is_found_however_it_is_wrapped() {
        let replies = [
            CODE.to_owned(),
            format!("Here: ```C\r\n{}```", CODE.replace('\n', "\r\n")),
            format!("````\n{}````", CODE.trim_end()),
            format!("Was:\n```c\nvoid kernel_main(void) {{ old(); }}\n```\nNow:\n```c\n{CODE}```\n```sh\nmake\n```"),
        ];
        for reply in replies {
            assert_eq!(kernel(&reply).as_deref(), Some(CODE), "{reply}");
        }
    }

    #[test]
    fn half_a_kernel_or_a_fragment_is_none() {
        assert_eq!(kernel(&format!("```c\n{CODE}")), None);
        assert_eq!(kernel("```c\nvga_print(\"x\");\n```"), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_block_comes_back_whole_from_any_prose(before in "[^`]*", after in "[^`]*", code in "([^`\r\n]*\n){0,4}") {
            prop_assert_eq!(blocks(&format!("{before}\n```c\n{code}```\n{after}")), [("c".to_owned(), code)]);
        }
    }
}
