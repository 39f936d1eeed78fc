//! Kernels that never rest still end, with a bounded observation.

use serde_json::Value;

use super::{project, text};

/// Ends by `--timeout` at the latest, and leaves little on the disk.
fn bounded(source: &str) -> Value {
    let project = project(source);
    let ran = project.run(&["try", "--json", "--timeout", "2", "--keys", "a"]);
    assert!(ran.stdout.len() < 40_000, "{} bytes", ran.stdout.len());
    let used = std::process::Command::new("du").arg("-sk").arg(project.root()).output().unwrap().stdout;
    assert!(String::from_utf8(used).unwrap().split('\t').next().unwrap().parse::<u32>().unwrap() < 2000);
    ran.json()
}

#[test]
fn a_10_khz_timer_is_watched_like_any_other() {
    let seen = bounded(
        "#include \"irq.h\"\nvoid on_key(void) { inb(0x60); }\nvoid on_tick(void) {}
        void kernel_main(void) { vga_print(\"fast\"); timer_set_hz(10000); irq_install(1, on_key); irq_install(0, on_tick); IDLE(); }",
    );
    assert_eq!([&seen["screen"]["text"], &seen["diagnosis"]], ["fast", ""]);
}

#[test]
fn endless_output_on_the_ports_is_clipped() {
    let seen = bounded("void kernel_main(void) { for (;;) { inb(0x60); outb(0x3F8, 's'); outb(0xE9, 'd'); } }");
    assert_eq!(seen["outcome"], "running");
    assert!(
        ["serial", "debug_output"].iter().all(|port| text(&seen[port]).contains("characters left out")),
        "{seen:#}"
    );
}

#[test]
fn a_screen_that_never_settles_is_reported_as_changing() {
    let seen = bounded(
        "void kernel_main(void) { for (unsigned n = 0;; n++) { inb(0x60); vga_color(n % 255 + 1); vga_print_hex(n); } }",
    );
    assert_eq!((text(&seen["outcome"]), &seen["screen"]["changing"]), ("running", &Value::Bool(true)));
}

#[test]
fn a_storm_of_exceptions_that_never_repeat_exactly_ends() {
    let seen = bounded(
        "HANDLER skip(uint32_t *frame) { *frame += 2; }
        void kernel_main(void) { vga_print(\"storm\"); gate(6, skip); start(0); for (int n = 0;; n++) { inb(0x60); __asm__(\"ud2\" : : \"a\"(n)); } }",
    );
    assert_eq!([&seen["outcome"], &seen["screen"]["text"]], ["running", "storm"]);
}

#[test]
fn a_kernel_that_turns_off_our_alarm_clock_still_ends() {
    let seen = bounded(
        "void kernel_main(void) { vga_print(\"mine\"); for (;;) { inb(0x60); outl(0xCF8, 0x8000F868); outb(0xCFC, 0); } }",
    );
    assert_eq!([&seen["outcome"], &seen["screen"]["text"]], ["running", "mine"]);
}

#[test]
fn a_kernel_that_powers_off_has_halted() {
    let seen = bounded("void kernel_main(void) { vga_print(\"bye\"); outw(0x604, 0x2000); for (;;) {} }");
    assert_eq!([&seen["outcome"], &seen["screen"]["text"], &seen["diagnosis"]], ["halted", "bye", ""]);
}
