//! The 17 tools of the Python program.

use serde_json::{Value, json};

use super::{ECHO, Talk, assert_holds, finish, results_in};
use crate::model_server::{Answer, ModelServer, Props};
use crate::support::{HELLO, Project};

/// A conversation that calls each of the 17 tools once, for `ModelServer::start`. It ends in a `finish` that passes
/// `--expect ready`. On a back end without a mouse, `set_mouse_position` is the one call that is refused.
pub fn all_seventeen_tools() -> impl FnMut(&Value) -> Answer + Send + 'static {
    |request| {
        let results = results_in(request);
        let stamp = results.last().and_then(|last| last.split_once("vm_snapshot_")?.1.split_once(".png"));
        let (name, arguments) = calls(stamp.map_or("", |(stamp, _)| stamp)).into_iter().nth(results.len()).unwrap();
        Answer::call(name, arguments)
    }
}

fn calls(timestamp: &str) -> [(&'static str, Value); 17] {
    [
        ("thinking", json!({"justification": "An echo kernel needs IRQ 1."})),
        ("read_reference_file", json!({"filename": "vga.h", "start": 0, "numberToRead": 3000})),
        ("calculator", json!({"expression": "(80 * 25) / 4"})),
        ("write_kernel", json!({"text": ECHO})),
        ("write_file", json!({"filename": "extra.c", "text": "int extra(void) { return 7; }\n"})),
        ("read_file", json!({"filename": "extra.c", "start": 4, "numberToRead": 5})),
        ("compile_kernel", json!({})),
        ("compile_kernel_files", json!({"filenames": ["kernel.c", "extra.c"]})),
        ("launch_current_vm", json!({})),
        ("start_vm", json!({})),
        ("send_keyboard_input", json!({"key": "two words"})),
        ("set_mouse_position", json!({"mouse_pos": "10,20"})),
        ("take_screenshot_and_inspect", json!({})),
        ("take_screenshot", json!({})),
        ("inspect_snapshot", json!({"timestamp": timestamp})),
        ("stop_vm", json!({})),
        ("finish", json!({"answer": "It echoes."})),
    ]
}

fn converse(tools: &str) -> Talk {
    let server = ModelServer::start(Props { vision: true, ..Props::default() }, all_seventeen_tools());
    let talk = Talk::with(&server, &Project::new(), &["--tools", tools, "--expect", "ready"]);
    talk.proved_by(Some("checks"));
    assert_eq!(talk.events("refused"), [Value::Null; 0]);
    talk.told(&[
        "Noted",
        "vga_print",
        "500",
        "ready",
        "Wrote extra.c",
        "[characters 4 to 9 of 30]\nextra",
        "Built os/kernel.bin and os/os.iso",
        "Built os/kernel.bin and os/os.iso",
        "Saved screenshots/vm_snapshot_",
        "ready",
        "two words",
        "moved by 10,20",
        "two words",
        "Saved screenshots/vm_snapshot_",
        "This is screenshots/vm_snapshot_",
        "off",
    ]);
    talk
}

#[test]
fn exactly_the_seventeen_are_offered_and_each_works() {
    let talk = converse("classic");
    let tools = talk.requests[0]["tools"].as_array().unwrap();
    assert_eq!(tools.len(), 17);
    for (name, arguments) in calls("") {
        let tool = tools.iter().find(|tool| tool["function"]["name"] == name).expect(name);
        let names = |object: &Value| object.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
        assert_eq!(names(&tool["function"]["parameters"]["properties"]), names(&arguments), "{name}");
    }
}

#[test]
fn lean_mode_accepts_them_too() {
    assert_eq!(converse("lean").requests[0]["tools"].as_array().unwrap().len(), 12);
}

#[test]
fn thinking_comes_before_the_first_action() {
    let project = Project::new();
    let answers = [Answer::call("write_kernel", json!({"text": HELLO})), finish()];
    Talk::scripted(&project, &["--tools", "classic"], answers).told(&["call `thinking`"; 2]).proved_by(None);
    assert!(!project.root().join("os/kernel.c").exists());
}

#[test]
fn names_spaces_and_newlines_are_all_typed() {
    let typing = ["a", " ", "b", "ENTER", "c ", "SPACE", "d", "\n", "<e.f>"];
    let answers = typing.map(|key| Answer::call("send_keyboard_input", json!({"key": key})));
    let talk = Talk::scripted(&Project::with_kernel(ECHO), &[], answers);
    let screen = talk.events("observed").pop().unwrap()["observation"]["screen"]["text"].take();
    assert_eq!(screen, "ready\na b\nc  d\n<e.f>");
}

#[test]
fn the_pointer_ends_where_it_was_sent() {
    let pointer = r#"#include "io.h"
#include "vga.h"
static int next(void) { while (!(inb(0x64) & 1)) {} return inb(0x60); }
static int clamp(int value, int size) { return value < 0 ? 0 : value >= size ? size - 1 : value; }
void kernel_main(void) {
    int x = 320, y = 240;
    outb(0x64, 0xA8); outb(0x64, 0xD4); outb(0x60, 0xF4); next();
    for (;;) {
        vga_goto(0, 0);
        vga_printf("at %d,%d.    ", x, y);
        int flags = next(), dx = next(), dy = next();
        x = clamp(x + dx - (flags << 4 & 256), 640);
        y = clamp(y - dy + (flags << 3 & 256), 480);
    }
}
"#;
    let answers =
        ["500,30", "(7, 400)", "middle"].map(|to| Answer::call("set_mouse_position", json!({"mouse_pos": to})));
    let talk = Talk::scripted(&Project::with_kernel(pointer), &[], answers);
    talk.told(&["at 500,30.", "at 7,400.", "write one like 320,240"]);
    assert_holds(&talk.results()[0], "A PS/2 mouse has no position");
}
