//! Several x86 processors, and seeds.

use super::{passes, project, text};
use crate::support::Project;

const TWO: [&str; 2] = ["--cpus", "2"];

/// `start_second()` has the second processor run `second`. The first line of `source` is line 3.
fn with_two(source: &str) -> Project {
    let project = project(&format!("#include \"second.h\"\n{source}"));
    project.write("os/second.h", include_str!("second.h"));
    project
}

#[test]
fn both_processors_run_and_are_listed() {
    let source = "volatile int up;\nvoid second(void) { up = 1; for (;;) __asm__(\"hlt\"); }\n\
                  void kernel_main(void) { start_second(); while (!up) {} vga_print(\"both\"); }";
    let seen =
        passes(&with_two(source), &["expect_text = 'both'", "expect_cpu = { processors = 2 }"], &["--cpus", "3"]);
    let all = &seen["activity"]["processors"];
    assert_eq!((&all[1]["location"]["function"], &all[2]["started"]), (&"second".into(), &false.into()), "{all:#}");
    let alone = with_two("void second(void) {}\nvoid kernel_main(void) { vga_print(\"one\"); }");
    alone.write("check.toml", "[[step]]\nexpect_cpu = { processors = 2 }\n");
    alone.run(&["try", "--cpus", "2", "--check", "check.toml"]).exits(1).says("only 1 had started");
}

#[test]
fn a_fault_of_the_second_processor_is_its_own() {
    let source = "int zero, result;\nvoid second(void) { result = 6 / zero; }\nvoid kernel_main(void) { start_second(); for (;;) result++; }";
    let seen = with_two(source).observe(&TWO);
    assert_eq!(
        (text(&seen["exception"]), &seen["location"]["line"], &seen["processor"]),
        ("#DE", &4.into(), &1.into())
    );
}

#[test]
fn a_deadlock_is_a_hang_and_a_processor_that_waits_for_work_is_not() {
    let source = |order: &str| {
        format!(
            "volatile int a, b, ready, job;\nvoid lock(volatile int *word) {{ while (__sync_lock_test_and_set(word, 1)) {{}} }}\n\
             void second(void) {{ lock(&b); ready = 1; {order} b = 0; for (;;) {{ while (!job) {{}} job = 0; }} }}\n\
             void kernel_main(void) {{ lock(&a); start_second(); while (!ready) {{}} lock(&b); vga_print(\"done\"); }}"
        )
    };
    let seen = with_two(&source("lock(&a);")).observe(&TWO);
    assert!(seen["ailment"] == "hangs" && text(&seen["diagnosis"]).contains("It waits on `b`"), "{seen:#}");
    assert_eq!(seen["activity"]["processors"][1]["location"]["function"], "lock");
    let seen = with_two(&source("")).observe(&TWO);
    assert_eq!((&seen["passed"], text(&seen["diagnosis"])), (&true.into(), ""));
}

/// A loader waits for its disk, so it enters the kernel at another moment each time. The turns fill most of the half
/// second, and the write to `cr0` makes them take the host more than a second, so that any stray timer falls among them.
#[test]
fn a_seed_gives_the_same_turns_with_and_without_a_loader() {
    let source = "#define FLIP_WRITE_PROTECTION __asm__ volatile(\"mov %%cr0, %%eax; xor $0x10000, %%eax; mov %%eax, %%cr0\" ::: \"eax\")\n\
                  volatile unsigned count, trail, turns;\n\
                  void second(void) { for (unsigned last = 0; turns < 1800;) if (count != last) { last = count; trail = trail * 31 + last; turns++; } for (;;) __asm__(\"hlt\"); }\n\
                  void kernel_main(void) { start_second(); while (turns < 1800) if (++count % 4 == 0) FLIP_WRITE_PROTECTION;\n\
                  char text[] = \"trail ........\"; for (int i = 0; i < 8; i++) text[6 + i] = 'a' + (trail >> 4 * i & 15); vga_print(text); }";
    let project = with_two(source);
    let trail =
        |boot, seed| project.observe(&["--cpus", "2", "--boot", boot, "--seed", seed])["screen"]["text"].clone();
    let direct = trail("direct", "4");
    assert!(text(&direct).contains("trail"), "{direct}");
    assert_eq!(trail("iso", "4"), direct);
    assert_ne!(trail("direct", "3"), direct);
}

/// Each processor takes 40 numbers without a lock, and works for a while between them. The kernel starts the timer
/// itself, since without a seed its ticks stay where the loader has left them.
#[test]
fn seeds_find_a_race_and_show_it_again() {
    let source = |take: &str| {
        format!(
            "volatile int next, done;\nvoid work(void) {{ for (int i = 0; i < 40; i++) {{ for (volatile int j = 0; j < 300; j++) {{}} {take}; }} }}\n\
             void second(void) {{ work(); done = 1; for (;;) __asm__(\"hlt\"); }}\n\
             void kernel_main(void) {{ outb(0x43, 0x34); outb(0x40, 0); outb(0x40, 0); start_second(); work(); while (!done) {{}} vga_print(next == 80 ? \"whole\" : \"lost\"); }}"
        )
    };
    let hunted = |take: &str, seeds: &str| {
        let project = with_two(&source(take));
        project.write("maraging-checks/count.toml", "[[step]]\nexpect_text = 'whole'\n");
        (project.run(&["test", "--json", "--cpus", "2", "--seeds", seeds]), project)
    };
    let (ran, project) = hunted("int mine = next; for (volatile int j = 0; j < 10; j++) {} next = mine + 1", "20");
    let seed =
        ran.exits(1).json()["checks"][0]["cases"][0]["seed"].as_u64().expect("it passes without a seed").to_string();
    for _ in 0..3 {
        project.run(&["try", "--cpus", "2", "--seed", &seed, "--expect", "lost"]).exits(0);
    }
    hunted("__sync_fetch_and_add(&next, 1)", "4").0.exits(0);
}
