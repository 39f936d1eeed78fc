//! The report, in a real browser.

use std::io::Read;
use std::path::PathBuf;
use std::process::Stdio;

use serde_json::json;

use super::browser::Browser;
use super::journal::{Journal, RUN, png};
use super::{finish, write_kernel};
use crate::model_server::ModelServer;
use crate::support::{CRASHING, Project};

const MARKUP: &str = "</pre><script>owned=1</script><img src=x onerror='owned=1'>{{7*7}}&lt;";
const FOCUSED_STEP: &str = "document.activeElement.querySelector('.number')?.textContent";

/// The report that the only run of a project left.
pub fn left_report(project: &Project) -> PathBuf {
    project.root().join(".maraging/runs").read_dir().unwrap().next().unwrap().unwrap().path().join("report.html")
}

fn open_stored(project: &Project, journal: &Journal, tail: &str) -> Browser {
    let page = journal.store(project, tail);
    project.run(&["report"]).exits(0).says(&format!("Wrote .maraging/runs/{RUN}/report.html"));
    Browser::open(&page)
}

#[test]
fn a_real_runs_report_keeps_markup_as_text_and_works_by_keyboard_in_any_window() {
    let project = Project::new();
    let fixed = format!("#include \"vga.h\"\nvoid kernel_main(void) {{\n    vga_print(\"{MARKUP}\");\n}}\n");
    let server = ModelServer::scripted([
        write_kernel(CRASHING, "first try"),
        write_kernel(&fixed, MARKUP).reasoning(&format!("{MARKUP}\x1b[2J\u{202E}")),
        finish(MARKUP),
    ]);
    project.run(&["--goal", &format!("</title>{MARKUP}"), "--expect", MARKUP, "--api-url", &server.url()]).exits(0);
    let mut browser = Browser::open(&left_report(&project));

    assert_eq!(browser.texts(".verdict"), ["Proved"]);
    assert_eq!(
        browser.eval("[typeof owned, document.scripts.length, document.images.length]"),
        json!(["undefined", 1, 0])
    );
    for place in ["title", "h1", ".facts > dd", ".checks", ".gist", "ins", ".seen details pre", ".step details p"] {
        assert!(browser.texts(place).iter().any(|text| text.contains(MARKUP)), "{place}");
    }
    assert!(!browser.texts("main")[0].contains(['\x1b', '\u{202E}']));
    assert!(browser.texts("#s1 .seen")[0].contains("kernel.c:3"));
    assert!(
        browser.eval("document.querySelector('header use').getBBox().width") == 720,
        "the proof's picture is there"
    );

    browser.press("Tab");
    assert_eq!(browser.eval("document.activeElement.hash"), "#proof");
    for (key, step) in [("j", "1"), ("j", "2"), ("j", "3"), ("k", "2"), ("p", "1")] {
        browser.press(key);
        assert_eq!(browser.eval(FOCUSED_STEP), step);
    }
    browser.press("Enter");
    assert_eq!(browser.eval("document.querySelector('.step').open"), false);

    for (scheme, is_light) in [("light", true), ("dark", false)] {
        browser.prefer(scheme);
        let corner = image::load_from_memory(&browser.screenshot()).unwrap().into_rgb8().get_pixel(0, 0).0;
        assert_eq!(corner[0] > 128, is_light);
    }
    browser.resize(340, 700);
    assert_eq!(browser.eval("document.documentElement.scrollWidth"), 340);
    assert_eq!(browser.complaints(), [] as [&serde_json::Value; 0]);

    let inject =
        "document.body.append(Object.assign(document.createElement('script'), {text: 'owned=1'})); typeof owned";
    assert_eq!(browser.eval(inject), "undefined", "the policy stops a script that got in");
}

#[test]
fn a_killed_chat_shows_each_goal_the_resumption_and_totals_so_far() {
    let (project, mut journal) = (Project::new(), Journal::default());
    project.write("screenshots/broken.png", "no picture");
    project.write("secret.png", png(8, || [1, 2, 3]));
    journal.start("first", false).reply(1, "").observe("halted", MARKUP, "screenshots/broken.png");
    journal.add("finished", json!({ "met": true, "proof": "boots", "answer": "one done" }));
    journal.start("second", false).reply(1, "").add("finished", json!({ "iterations": 1, "reason": "interrupted" }));
    journal.start("second", true).reply(2, "").observe("crashed", "oops", "../secret.png");
    let mut browser = open_stored(&project, &journal, r#"{"at":"2030-01-01T00:10:00Z","event":{"eve"#);

    assert_eq!(browser.texts(".verdict, h1"), ["Not finished", "second"]);
    assert_eq!(browser.texts("#goals b, #goals a"), ["Unchecked", "first", "Not finished", "second"]);
    assert_eq!(browser.texts(".mark b"), ["Unchecked", "Not proved", "Resumed"]);
    assert_eq!(browser.texts(".totals dd"), ["2", "2.0 s", "1,000", "900", "50"]);
    assert_eq!(browser.texts("#film pre"), [format!("{MARKUP}\n"), "oops\n".into()]);
    assert_eq!(browser.texts("image").len(), 0);
    assert_eq!(browser.eval("getComputedStyle(document.querySelector('header pre span')).color"), "rgb(255, 255, 85)");
}

/// Every step thinks at length, edits and boots. Of its screenshots the last 200 are left, in five colours.
fn long_run(project: &Project) -> Journal {
    let mut journal = Journal::default();
    journal.start("count to 3,000", false);
    for step in 1..=3000 {
        let screenshot = format!("screenshots/{step}.png");
        if step > 2800 {
            project.write(&screenshot, png(64, || [(step % 5 * 50) as u8, 90, 160]));
        }
        journal.reply(step, &"Let me think about the counter. ".repeat(200));
        journal
            .add("action", json!({ "tool": "edit_file", "subject": "kernel.c", "why": format!("Count on to {step}") }));
        journal.add(
            "file_changed",
            json!({ "file": "kernel.c", "diff": format!("@@ -3 +3 @@\n-show({});\n+show({step});\n", step - 1) }),
        );
        journal.observe(if step % 37 == 0 { "crashed" } else { "halted" }, &format!("count {step}"), &screenshot);
    }
    journal.add("finished", json!({ "met": false, "iterations": 3000, "reason": "the limit was reached" }));
    journal
}

#[test]
fn three_thousand_steps_make_a_modest_page_in_little_memory_that_the_keyboard_can_cross() {
    let project = Project::new();
    let path = long_run(&project).store(&project, "");
    let mut child = project.command(&["report", "--out", "/dev/stdout"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut stdout = child.stdout.take().unwrap();
    // Once its first byte arrives the page is whole, and the program waits for the pipe to drain.
    let mut page = vec![0];
    stdout.read_exact(&mut page).unwrap();
    let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let peak_kib: usize = peak.trim_end_matches("kB").trim().parse().unwrap();
    stdout.read_to_end(&mut page).unwrap();
    assert!(child.wait().unwrap().success());
    eprintln!("page: {} KiB, peak memory: {peak_kib} KiB", page.len() >> 10);
    assert!(page.len() < 6 << 20 && peak_kib < 60 << 10);

    project.write(&path, page);
    let mut browser = Browser::open(&path);
    assert_eq!(
        browser.eval("['.step', '.chapter', 'image'].map(all => document.querySelectorAll(all).length)"),
        json!([3000, 30, 5])
    );
    assert_eq!(browser.texts("#s1234 .screen"), ["count 1234\n"]);
    for (key, step) in [("k", "3,000"), ("p", "2,997"), ("p", "2,960"), ("j", "2,961")] {
        browser.press(key);
        assert_eq!(browser.eval(FOCUSED_STEP), step);
    }
    browser.eval("document.querySelectorAll('#film a')[1].focus()");
    browser.press("Enter");
    assert_eq!(browser.eval("document.querySelector(':target').checkVisibility()"), true);
    assert_eq!(browser.complaints(), [] as [&serde_json::Value; 0]);
}

#[test]
fn report_names_what_is_wrong_and_leaves_an_old_page_alone() {
    let project = Project::new();
    project.run(&["report"]).exits(2).says("there is no run");
    Journal::default().store(&project, "");
    assert_eq!(project.run(&["report", RUN, "--json", "--out", "page.html"]).exits(0).json()["report"], "page.html");
    project.run(&["report", "../elsewhere"]).exits(2).says(RUN);
    project.run(&["report", "--out", "missing/page.html"]).exits(2).says("a folder that exists");
    project.write(format!(".maraging/runs/{RUN}/journal.jsonl"), "{\"version\":99}\n");
    project.run(&["report", "--out", "page.html"]).exits(2).says("version 99");
    assert!(project.read("page.html").contains("No goal was recorded"));
}
