//! Keys, the mouse, serial input and guest time.

use std::sync::atomic::{AtomicBool, Ordering};

use super::{observe, passes, project, text};
use crate::support::Project;

const ECHO_BY_IRQ: &str = "#include \"irq.h\"
    volatile uint8_t last;
    void on_key(void) { last = inb(0x60); }
    void kernel_main(void) {
        irq_install(1, on_key);
        for (;;) { __asm__(\"hlt\"); char typed = key_to_ascii(last); if (typed) vga_putc(typed); }
    }";

const ECHO_BY_SLOW_POLLING: &str = "#include \"irq.h\"
    void kernel_main(void) {
        for (;;) {
            while (!(inb(0x64) & 1)) {}
            char typed = key_to_ascii(inb(0x60));
            if (typed) vga_putc(typed);
            for (volatile int i = 0; i < 100000; i++) {}
        }
    }";

fn all_arrive(source: &str, count: usize) {
    let typed: String = (b'!'..=b'~').cycle().take(count).map(char::from).collect();
    let seen = observe(&project(source), &["--keys", &typed.replace('<', "<lt>")]);
    assert_eq!(text(&seen["screen"]["text"]).replace('\n', ""), typed);
}

#[test]
fn five_hundred_characters_reach_a_kernel_that_holds_only_the_last_scancode() {
    all_arrive(ECHO_BY_IRQ, 500);
}

#[test]
fn a_slow_polling_kernel_loses_no_key() {
    all_arrive(ECHO_BY_SLOW_POLLING, 94);
}

#[test]
fn chords_and_extended_keys_arrive_as_a_keyboard_sends_them() {
    let project = project("void kernel_main(void) { for (;;) if (inb(0x64) & 1) vga_printf(\"%02x\", inb(0x60)); }");
    assert_eq!(observe(&project, &["--keys", "<Ctrl-C><up><F12>"])["screen"]["text"], "1d2eae9de048e0c858d8");
    project.run(&["try", "--keys", "<Retrun>"]).exits(2).says("did you mean <Return>");
}

#[test]
fn long_mouse_moves_and_buttons_arrive_whole() {
    let project = project(
        "int next(void) { while (!(inb(0x64) & 1)) {} return inb(0x60); }
        void kernel_main(void) {
            int x = 0, y = 0, clicks = 0, held = 0;
            outb(0x64, 0xA8); outb(0x64, 0xD4); outb(0x60, 0xF4); next();
            for (;;) {
                vga_goto(0, 0); vga_printf(\"x=%d y=%d held=%d clicks=%d;\", x, y, held, clicks);
                int flags = next();
                x += (int8_t)next(); y -= (int8_t)next();
                clicks += (flags & 2) && !(held & 2); held = flags & 7;
            }
        }",
    );
    let steps = [
        "mouse = { dx = 2000, dy = -301, press = 'left' }",
        "expect_text = 'x=2000 y=-301 held=1 clicks=0;'",
        "mouse = { dx = -1, release = 'left', click = 'right' }",
        "expect_text = 'x=1999 y=-301 held=0 clicks=1;'",
    ];
    passes(&project, &steps, &[]);
}

#[test]
fn serial_input_longer_than_the_uart_holds_all_arrives() {
    let project = project(
        "#include \"serial.h\"\nvoid kernel_main(void) { for (int c;;) if ((c = serial_read()) >= 0) serial_putc(c ^ 32); }",
    );
    let sent = "abcdefghij".repeat(30);
    passes(&project, &[&format!("serial = '{sent}'"), &format!("expect_serial = '{}'", sent.to_uppercase())], &[]);
}

/// A dot that moves right ten times a second from the first key on; a later key turns it down.
const GAME: &str = "#include \"irq.h\"
    volatile int ticks, keys;
    void on_tick(void) { if (keys) ticks++; }
    void on_key(void) { if (inb(0x60) < 0x80) keys++; }
    void kernel_main(void) {
        int x = 0, y = 0;
        timer_set_hz(100); irq_install(0, on_tick); irq_install(1, on_key);
        for (;;) {
            for (; x + y < ticks / 10; keys > 1 ? y++ : x++) {}
            vga_goto(0, 0); vga_printf(\"at %d,%d;\", x, y);
            __asm__(\"hlt\");
        }
    }";

fn play(game: &Project) {
    let steps = [
        "expect_text = 'at 0,0;'",
        "keys = 's'",
        "wait_ms = 540",
        "expect_text = 'at 5,0;'",
        "keys = 'd'",
        "wait_ms = 300",
    ];
    assert_eq!(passes(game, &steps, &[])["screen"]["text"], "at 5,3;");
}

#[test]
fn a_wait_is_a_span_of_the_guests_time() {
    play(&project(GAME));
}

#[test]
#[ignore = "keeps every core busy for a minute"]
fn a_timer_game_passes_50_times_in_50_on_a_busy_host() {
    let (game, done) = (project(GAME), AtomicBool::new(false));
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while !done.load(Ordering::Relaxed) {
                    std::hint::spin_loop()
                }
            });
        }
        let played = scope.spawn(|| (0..50).for_each(|_| play(&game))).join();
        done.store(true, Ordering::Relaxed);
        played.unwrap();
    });
}
