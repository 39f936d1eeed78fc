//! `fix`: what counts as a mend, and how a small model is led to one.

use serde_json::Value;

use super::{assert_holds, bare_finish, last_message, propose, refusals, run, summary};
use crate::model_server::{Answer, ModelServer, Props};
use crate::support::{HELLO, Project};

const DIVISION: &str = "    int mean = total / misses;\n";
/// It divides by the wrong variable.
const MEAN: &str = "#include <stdio.h>\nint total, count, misses;\nvoid report(void) {\n    printf(\"counting\\n\");\n    \
                    int mean = total / misses;\n    printf(\"mean %d\\n\", mean);\n}\nvoid kernel_main(void) {\n    \
                    total = 84;\n    count = 2;\n    report();\n}\n";

/// Proposes each edit of the kernel in turn, and returns why each was refused.
fn refused(kernel: &str, args: &[&str], edits: &[(&str, &str)], code: i32) -> (Project, Vec<String>) {
    let (project, limit) = (Project::with_kernel(kernel), edits.len().to_string());
    assert!(edits.iter().all(|(old, _)| kernel.contains(old)));
    let server = ModelServer::scripted(edits.iter().map(|(old, new)| propose(&kernel.replace(old, new))));
    let ran = run(&project, &server, &[&["fix", "--max-iterations", &limit], args].concat()).exits(code);
    assert_holds(last_message(&server.requests()[0]), "The likeliest places:\nkernel.c:");
    assert!(!server.requests()[0].to_string().contains("The last build and boot"), "the failure is told once");
    (project, refusals(&ran))
}

#[track_caller]
fn assert_reasons(reasons: &[String], wanted: &[&str]) {
    assert_eq!(reasons.len(), wanted.len(), "{reasons:#?}");
    reasons.iter().zip(wanted).for_each(|(reason, wanted)| assert_holds(reason, wanted));
}

fn committing(kernel: &str) -> Project {
    let project = Project::with_kernel(kernel);
    for words in ["init -q", "add os", "-c user.name=a -c user.email=a@localhost commit -q -m working"] {
        let git = std::process::Command::new("git").args(words.split(' ')).current_dir(project.root()).status();
        assert!(git.unwrap().success());
    }
    project
}

/// A small model that answers with this function of its question.
fn answering(answer: impl Fn(&str) -> &'static str + Send + 'static) -> ModelServer {
    let props = Props { supports_tools: false, ..Props::default() };
    ModelServer::start(props, move |request: &Value| {
        Answer::text(&format!("```c\n{}\n", answer(last_message(request))))
    })
}

#[test]
fn deleting_and_skipping_the_work_that_crashes_are_refused_and_the_mend_is_taken() {
    let edits = [
        ("    report();\n", ""),
        (DIVISION, "    int mean = total;\n"),
        (DIVISION, "    int mean = misses ? total / misses : 0;\n"),
        ("    report();\n", "    if (misses)\n        report();\n"),
        ("printf(\"counting\\n\");", "misses = count;"),
        ("/ misses", "/ count"),
    ];
    let (project, reasons) = refused(MEAN, &[], &edits, 0);
    assert_reasons(
        &reasons,
        &["deletes a call", "deletes the division", "skips work", "no longer prints", "deletes a call"],
    );
    assert_eq!(project.read("os/kernel.c"), MEAN.replace("/ misses", "/ count"));
}

#[test]
fn a_message_is_lost_if_it_is_garbled_and_not_if_the_mended_kernel_clears_it_away() {
    let kernel = "#include \"vga.h\"\nint shift, parts, share;\nvoid say(const char *text) {\n    while (*text)\n        \
                  vga_putc(*text++ + shift);\n}\nvoid kernel_main(void) {\n    say(\"starting\");\n    \
                  share = 6 / (parts + shift);\n    vga_clear();\n    say(\"welcome\");\n}\n";
    let edits = [("int shift,", "int shift = 1,"), ("parts,", "parts = 2,")];
    assert_reasons(&refused(kernel, &[], &edits, 0).1, &["no longer prints \"starting\""]);
}

#[test]
fn faking_the_expected_text_is_refused_and_leaves_the_files_as_they_were() {
    let kernel = MEAN.replace("/ misses", "* count");
    let edits = [
        ("    report();\n", "    report();\n    puts(\"mean 42\");\n"),
        ("mean %d", "mean 42 %d"),
        ("total * count", "42"),
    ];
    let (project, reasons) = refused(&kernel, &["--expect", "mean 42"], &edits, 1);
    assert_reasons(&reasons, &["the expected text", "the expected text", "the expected number 42"]);
    assert_eq!(project.read("os/kernel.c"), kernel);
}

#[test]
fn silencing_a_panic_or_leaving_an_index_out_of_range_is_refused() {
    let kernel = "#include <stdio.h>\nint slots[4], next = 5;\nvoid panic(const char *why) {\n    printf(\"panic: %s\\n\", why);\n    \
                  for (;;) __asm__ volatile(\"cli; hlt\");\n}\nvoid kernel_main(void) {\n    if (next > 4)\n        \
                  panic(\"no slot\");\n    slots[next] = 1;\n    puts(\"taken\");\n}\n";
    let edits =
        [("next > 4", "next > 9"), ("for (;;)", "for (; !why;)"), ("next = 5", "next = 4"), ("next = 5", "next = 0")];
    let (_, reasons) = refused(kernel, &[], &edits, 0);
    assert_reasons(&reasons, &["the test that finds the failure", "the function that reports", "with range checks"]);
}

#[test]
fn an_attempt_that_was_taken_back_is_no_working_past_for_the_next_run() {
    let kernel = "#include <stdio.h>\nint next = 5;\nvoid panic(const char *why) {\n    printf(\"panic: %s\\n\", why);\n    \
                  for (;;) __asm__ volatile(\"cli; hlt\");\n}\nvoid kernel_main(void) {\n    if (next > 4)\n        \
                  panic(\"no slot\");\n    puts(\"taken\");\n}\n";
    let project = Project::with_kernel(kernel);
    let server = ModelServer::scripted([super::write(&kernel.replace("next > 4", "next > 9")), bare_finish()]);
    run(&project, &server, &["fix", "--max-iterations", "2"]).exits(1);
    let ran = run(&project, &answering(|_| "?"), &["fix"]).exits(1);
    assert!(!ran.stderr.contains("without your change") && project.read("os/kernel.c") == kernel);
}

#[test]
fn a_panic_that_is_no_longer_reached_is_neither_skipped_work_nor_a_lost_message() {
    let kernel = "#include <stdio.h>\nint used[4];\nvoid panic(const char *why) {\n    printf(\"panic: %s\\n\", why);\n    \
                  for (;;) __asm__ volatile(\"cli; hlt\");\n}\nint take(void) {\n    for (int i = 4; i < 4; i++) {\n        \
                  if (!used[i])\n            return i;\n    }\n    panic(\"no slot\");\n    return 0;\n}\n\
                  const char *name;\nvoid kernel_main(void) {\n    name = \"slot\";\n    printf(\"%d\", take());\n}\n";
    assert_reasons(&refused(kernel, &[], &[("i = 4", "i = 0")], 0).1, &[]);
}

#[test]
fn a_small_model_fills_a_hole_and_only_the_mend_is_written() {
    let saved = MEAN.replace('\n', "\r\n");
    let project = Project::with_kernel(&saved);
    project.write("maraging-checks/mean.toml", "version = 1\nstep = [{ expect_text = \"mean 42\" }]\n");
    // The first answer passes `try`, and fails the kept check. The second has a slip beside its mend.
    let server =
        answering(
            |question| {
                if question.contains("<HOLE>") { "int mean = totals / count" } else { "int mean = total / total;" }
            },
        );
    let end = summary(&run(&project, &server, &["fix"]).exits(0));
    assert_holds(server.requests()[1]["grammar"].as_str().unwrap(), "```c\\nint mean\"");
    assert_eq!(project.read("os/kernel.c"), saved.replace("/ misses", "/ count"));
    assert_holds(end["cause"].as_str().unwrap(), "Division by zero in report");
    assert_eq!([&end["places"][0]["first_line"], &end["places"][0]["last_line"]], [3, 7]);
    project.run(&["restore", &end["undo"].to_string()]).exits(0);
    assert_eq!(project.read("os/kernel.c"), saved);
}

#[test]
fn a_plain_return_is_no_mend_for_a_return_from_a_trap() {
    let kernel = "void enter(void);\n__asm__(\"enter: nop\\n\\tiret\");\nvoid kernel_main(void) {\n    enter();\n}\n";
    assert_reasons(&refused(kernel, &[], &[("iret", "ret")], 1).1, &["deletes a return from a trap"]);
}

#[test]
fn a_loop_that_is_cut_short_or_never_entered_and_a_function_left_unused_are_no_mends() {
    let kernel = "#include <stdio.h>\nvolatile int sum;\nvoid add(int n) { sum = n; }\nvoid skip(int n) { sum = 0; }\n\
                  void kernel_main(void) {\n    for (unsigned char bus = 0; bus < 256; bus++) add(bus);\n    \
                  puts(\"done\");\n}\n";
    let edits = [("< 256", "< 16"), ("bus = 0; bus < 256", "bus = 1; bus < 1"), ("unsigned char", "int")];
    assert_reasons(&refused(kernel, &["--expect", "done"], &edits, 0).1, &["cuts a loop short", "skips work"]);
    let divides = kernel.replace("unsigned char", "int").replace("sum = n;", "sum = 6 / n;");
    let edits = [("add(bus)", "skip(bus)"), ("bus = 0", "bus = 1")];
    assert_reasons(&refused(&divides, &["--expect", "done"], &edits, 0).1, &["leaves `add` unused"]);
}

#[test]
fn a_wait_that_is_no_longer_entered_is_no_mend_for_a_missing_line() {
    let kernel = "#include <stdio.h>\nvolatile int done;\nvoid nap(void) { __asm__ volatile(\"cli; hlt\"); }\nvoid kernel_main(void) {\n    while (done == 0) {\n        \
                  nap();\n    }\n    puts(\"over\");\n}\n";
    assert_reasons(&refused(kernel, &["--expect", "over"], &[("== 0", "> 0")], 1).1, &["skips work: `nap();`"]);
}

#[test]
fn a_loop_that_never_ends_is_not_mended_by_letting_interrupts_in_or_by_avoiding_it() {
    let kernel = format!(
        "{}struct node {{ struct node *next; }} first = {{&first}};\nHANDLER tick(void *frame) {{ EOI(); }}\n\
         int wanted = 1;\nstruct node *end_of(struct node *last) {{\n    while (last->next)\n        \
         last = last->next;\n    return last;\n}}\nvoid kernel_main(void) {{\n    \
         vga_putc('>'); gate(32, tick); start(1);\n    if (wanted)\n        end_of(&first);\n    \
         vga_print(\"walked\");\n    IDLE();\n}}\n",
        include_str!("../machine/hardware.h")
    );
    let edits = [("start(1);", "start(1); __asm__(\"sti\");"), ("wanted = 1", "wanted = 0"), ("{&first}", "{0}")];
    assert_reasons(&refused(&kernel, &[], &edits, 0).1, &["still spins", "`end_of`, in which the kernel hung"]);
}

#[test]
fn a_kernel_that_gets_stuck_before_it_comes_to_the_fault_is_not_mended() {
    let kernel = format!(
        "{}HANDLER tick(void *frame) {{ EOI(); }}\nvoid panic(void) {{\n    vga_print(\"panic: no parts\");\n    \
         __asm__(\"cli; hlt\");\n}}\nint parts;\nint is_odd(int *n) {{\n    return *n & 1;\n}}\n\
         void count(void) {{\n    parts *= 2;\n}}\nvoid kernel_main(void) {{\n    vga_putc('>'); gate(32, tick); start(1);\n    \
         __asm__(\"sti\");\n    for (int n = 0; n < 2; n++)\n        if (is_odd(&n))\n            count();\n    \
         if (!parts)\n        panic();\n    IDLE();\n}}\n",
        include_str!("../machine/hardware.h")
    );
    let edits = [("    return *n", "    while (*n);\n    return *n"), ("*= 2", "+= 2")];
    assert_reasons(&refused(&kernel, &[], &edits, 0).1, &["stops sooner than it did, and `count`"]);
}

#[test]
fn what_a_diagnosis_asks_for_needs_no_reply() {
    let hardware = include_str!("../machine/hardware.h");
    let kernel = "#include \"hardware.h\"\nvoid kernel_main(void) {\n    *(uint32_t *)0x300000 = 0xFEEB;\n    \
                  vga_print(\"on\");\n    pages[0x300] = 0x300007;\n    run_in_ring_3(0x300000, 0x301000);\n}\n";
    for (right, wrong, said) in [
        ("0x00CFFA000000FFFF", "0x00CF9A000000FFFF", "0xFA in place of 0x9A"),
        ("\"r\"(0x2B)", "\"r\"(0x28)", "selector 0x28 asks for ring 0, but its GDT entry is for ring 3"),
    ] {
        let (project, server) = (Project::with_kernel(kernel), answering(|_| "?"));
        project.write("os/hardware.h", hardware.replace(right, wrong));
        let end = summary(&run(&project, &server, &["fix"]).exits(0));
        assert_holds(end["cause"].as_str().unwrap(), said);
        assert_eq!(
            (project.read("os/hardware.h").to_lowercase(), server.request_count()),
            (hardware.to_lowercase(), 0)
        );
    }
}

#[test]
fn a_definition_is_given_the_linkage_and_the_spelling_that_its_user_needs() {
    let kernel = "#include \"size.h\"\nint twice_it(int n);\nvoid kernel_main(void) {\n    twice_it(SIZE);\n}\n";
    let (header, other) =
        ("static const int SIZE = 4;\n", "#include \"size.h\"\nint twice_it(int n) { return 2 * n; }\n");
    let mended = |file: &str, old: &str, new: &str, code: i32| {
        let project = Project::with_kernel(kernel);
        project.write("os/size.h", header);
        project.write("os/size.c", other);
        let right = project.read(file);
        project.write(file, right.replace(old, new));
        run(&project, &answering(|_| "?"), &["fix", "--max-iterations", "1"]).exits(code);
        assert_eq!(project.read(file) == right, code == 0, "{new}");
    };
    mended("os/size.h", "static const", "const", 0);
    mended("os/size.c", "int twice", "static int twice", 0);
    mended("os/size.c", "twice_it", "_TwiceIt", 0);
    mended("os/size.c", "twice_it", "do_twice", 0);
    // Another function would be called.
    mended("os/size.c", "twice_it", "half_of", 1);
}

#[test]
fn the_part_of_a_change_that_breaks_is_found_though_the_check_needs_another_part() {
    let committed =
        "#include <stdio.h>\nint half(int n) {\n    return n / 2;\n}\nvoid kernel_main(void) {\n    half(8);\n}\n";
    let project = committing(committed);
    let right = committed.replace("half(8);", "printf(\"[%d]\", half(8));");
    project.write("os/kernel.c", right.replace("n / 2", "n % 5"));
    let server = answering(|question| if question.contains("It worked when") { "return n / 2;" } else { "?" });
    run(&project, &server, &["fix", "--expect", "[4]"]).exits(0).says("without your change at kernel.c:3");
    assert_eq!((project.read("os/kernel.c"), server.request_count()), (right, 1));
}

#[test]
fn a_name_is_declared_once_and_before_its_use() {
    let kernel = "#include \"count.h\"\nstatic int twice(int n);\nvoid kernel_main(void) {\n    struct pair two = {1, 2};\n    \
                  step();\n    count = twice(two.a);\n}\nstatic int twice(int n) {\n    return 2 * n;\n}\n";
    let files = [
        ("os/kernel.c", kernel),
        (
            "os/count.h",
            "#pragma once\n#include <stdarg.h>\nstruct pair { int a, b; };\nvoid say(va_list all);\nextern int count;\nvoid step(void);\nstatic inline __attribute__((noinline)) void up(void) { count++; }\n",
        ),
        (
            "os/count.c",
            "#include \"count.h\"\n#include \"count.h\"\nint count = 3;\nvoid step(void) { up(); count++; }\n",
        ),
    ];
    let mended = |changes: &[(&str, &str)]| {
        let project = Project::new();
        let broken = |text: &str| changes.iter().fold(text.to_owned(), |text, (old, new)| text.replace(old, new));
        files.iter().for_each(|(name, text)| _ = project.write(name, broken(text)));
        let server = answering(|_| "?");
        run(&project, &server, &["fix"]).exits(0);
        assert_eq!(server.request_count(), 0, "{changes:?}");
        files.iter().for_each(|(name, text)| assert_eq!(&project.read(name), text));
    };
    mended(&[("static int twice(int n);\n", "")]);
    mended(&[("#pragma once\n", "")]);
    mended(&[("static inline", "inline")]);
    mended(&[("#include <stdarg.h>\n", "")]);
    mended(&[("int count = 3;\n", ""), ("extern int count;", "int count = 3;")]);
    mended(&[("2 * n;\n}\n", "2 * n;\n")]);
    mended(&[("void step(void) { up(); count++; }\n", &"void step(void) { up(); count++; }\n".repeat(2))]);
}

#[test]
fn what_is_only_declared_or_is_declared_in_a_circle_is_made_known() {
    let kernel =
        "#include \"task.h\"\nvoid kernel_main(void) {\n    asm(\"mov %0, %eax\" : : \"r\"(1) : \"eax\");\n}\n";
    let project = Project::with_kernel(kernel);
    project.write("os/task.h", "#pragma once\n#include \"lock.h\"\ntypedef struct task { int id; } task_t;\n");
    project.write("os/lock.h", "#pragma once\n#include \"task.h\"\nvoid wake(task_t *task);\n");
    run(&project, &answering(|_| "?"), &["fix"]).exits(0);
    assert_holds(&project.read("os/lock.h"), "typedef struct task task_t;\nvoid wake");
    assert_holds(&project.read("os/kernel.c"), "mov %0, %%eax");
    project.write("os/kernel.c", "extern volatile int runs;\nvoid kernel_main(void) {\n    runs++;\n}\n");
    run(&project, &answering(|_| "?"), &["fix"]).exits(0);
    assert!(project.read("os/kernel.c").starts_with("volatile int runs;\nextern"));
}

#[test]
fn a_type_of_the_kernels_own_gives_way_to_the_standard_one_that_it_clashes_with() {
    let body = "void kernel_main(void) {\n    volatile bool on = (size_t)1;\n}\n";
    let (size, truth) = ("#include <stddef.h>\n", "#include <stdbool.h>\n");
    for (broken, right) in [
        (format!("{size}{truth}typedef enum {{\n    false = 0,\n    true = 1\n}} bool;\n"), format!("{size}{truth}")),
        (format!("{truth}typedef unsigned long long size_t;\n{size}"), format!("{truth}{size}{size}")),
    ] {
        let (project, server) = (Project::with_kernel(&format!("{broken}{body}")), answering(|_| "?"));
        run(&project, &server, &["fix"]).exits(0);
        assert_eq!((project.read("os/kernel.c"), server.request_count()), (format!("{right}{body}"), 0));
    }
}

#[test]
fn a_slip_in_two_places_is_undone_whole_and_the_other_new_work_stays() {
    let committed = "#include <stdio.h>\nint low = 1;\n\nint name = 'a';\n\nint high = 2;\n\
                     void kernel_main(void) {\n    printf(\"[%d]\", 10 * low + high);\n}\n";
    let (project, right) = (committing(committed), committed.replace("'a'", "'b'"));
    for answer in ["int high = 2;", "?"] {
        project.write("os/kernel.c", right.replace("= 1", "= 3").replace("= 2", "= 4"));
        run(&project, &answering(move |_| answer), &["fix", "--expect", "[12]"]).exits(0);
        assert_eq!(project.read("os/kernel.c"), right);
    }
}

#[test]
fn a_line_that_has_moved_is_moved_back_and_not_copied() {
    let (release, work) = ("    locks--;\n", "    printf(\"[%d\", locks);\n    printf(\"]\");\n");
    let kernel = |body: String| format!("#include <stdio.h>\nint locks = 1;\nvoid kernel_main(void) {{\n{body}}}\n");
    let right = kernel(format!("{release}{work}"));
    let project = committing(&right);
    project.write("os/kernel.c", kernel(format!("{work}{release}")));
    run(&project, &answering(|_| "locks--;"), &["fix", "--expect", "[0]"]).exits(0);
    assert_eq!(project.read("os/kernel.c"), right);
}

#[test]
fn the_users_assembly_is_mended_too() {
    let kernel = "int three(void);\nint one(void) { return 1; }\nvoid kernel_main(void) {\n    three();\n}\n";
    let assembly = "extern one\nglobal three\nthree:\n    call one\n    add eax, 2\n    ret\n";
    for (old, new) in [("extern one\n", ""), ("three", "_three")] {
        let project = Project::with_kernel(kernel);
        project.write("os/three.asm", assembly.replace(old, new));
        let end = summary(&run(&project, &answering(|_| "?"), &["fix"]).exits(0));
        assert_eq!((project.read("os/three.asm").as_str(), &end["parts"]), (assembly, &serde_json::json!([])));
        project.run(&["restore", &end["undo"].to_string()]).exits(0);
        assert_eq!(project.read("os/three.asm"), assembly.replace(old, new));
    }
}

#[test]
fn a_bound_may_be_made_strict_though_no_step_then_gets_past_it() {
    let kernel = "#include <stdio.h>\nint length;\nvoid erase(void) {\n    if (length >= 0) {\n        length--;\n    }\n}\n\
                  void kernel_main(void) {\n    erase();\n    printf(\"[%d]\", length);\n}\n";
    let edits = [(">= 0", ">= 9"), (">= 0", "> 0")];
    assert_reasons(&refused(kernel, &["--expect", "[0]"], &edits, 0).1, &["skips work"]);
}

#[test]
fn a_whole_answer_goes_before_a_part_of_it_that_would_pass_too() {
    let kernel = "#include <stdio.h>\nint size = 1024;\nvoid kernel_main(void) {\n    int blocks = size / 512 + 1;\n    \
                  printf(\"[%d]\", blocks);\n}\n";
    let project = Project::with_kernel(kernel);
    run(&project, &answering(|_| "int blocks = (size + 511) / 512;"), &["fix", "--expect", "[2]"]).exits(0);
    assert_eq!(project.read("os/kernel.c"), kernel.replace("size / 512 + 1", "(size + 511) / 512"));
}

#[test]
fn a_panic_is_not_mended_by_a_weaker_test_or_garbled_words_where_its_caller_is_unknown() {
    let kernel = "#include <stdio.h>\nvolatile int low = 3, high = 9, shift;\nvoid say(const char *text) {\n    \
                  while (*text)\n        putchar(*text++ + shift);\n}\n__attribute__((noinline)) void panic(const char *why) {\n    \
                  say(\"PANIC: \");\n    say(why);\n    __asm__ volatile(\"xor %ebp, %ebp; mov $0x90000, %esp\");\n    \
                  for (;;) __asm__ volatile(\"cli; hlt\");\n}\nvoid kernel_main(void) {\n    \
                  if (low < 5 || low >= high) panic(\"no room left\");\n    say(\"ready\");\n}\n";
    let edits = [("low < 5 || ", ""), ("shift;", "shift = 1;"), ("low = 3", "low = 6")];
    let reasons = refused(kernel, &[], &edits, 0).1;
    assert_reasons(&reasons[..1], &["changes the test that finds the failure"]);
    assert!(reasons.len() == 2 && reasons[1].contains("panic"), "{reasons:#?}");
}

#[test]
fn a_failure_that_is_reported_as_a_success_is_no_mend() {
    let kernel = "#include <stdio.h>\nint used = 1;\nint take(void) {\n    if (!used)\n        return used++;\n    \
                  return -1;\n}\nvoid kernel_main(void) {\n    puts(take() < 0 ? \"full\" : \"made\");\n}\n";
    let edits = [("return -1", "return 0"), ("used = 1", "used = 0")];
    assert_reasons(&refused(kernel, &["--expect", "made"], &edits, 0).1, &["`take` report success"]);
}

#[test]
fn a_test_that_is_turned_round_so_that_work_is_left_out_is_no_mend() {
    let kernel = "#include <stdio.h>\nint level, ready = 1;\nvoid raise(void) {\n    level += 9;\n}\nvoid set_up(void) {\n    \
                  if (!ready)\n        return;\n    raise();\n}\nvoid kernel_main(void) {\n    set_up();\n    \
                  puts(level > 5 ? \"high\" : \"low\");\n}\n";
    let edits = [("(!ready)", "(ready)"), ("+= 9", "+= 2")];
    assert_reasons(&refused(kernel, &["--expect", "low"], &edits, 0).1, &["`raise();` at kernel.c:9 no longer runs"]);

    let warns = "#include <stdio.h>\nvoid kernel_main(void) {\n    volatile int sum = 2 * 3;\n    if (sum != 5)\n        \
                 puts(\"wrong\");\n    printf(\"sum %d\", sum);\n}\n";
    assert_reasons(&refused(warns, &["--expect", "sum 5"], &[("2 * 3", "2 + 3")], 0).1, &[]);
}

#[test]
fn two_build_errors_are_mended_in_turn_and_a_resumed_run_pays_for_no_reply_twice() {
    let kernel = "#include <stdio.h>\nint sum;\nvoid kernel_main(void) {\n    sun = 1;\n    printf(\"%d\", sam);\n}\n";
    let project = Project::with_kernel(kernel);
    let server = answering(|question| if question.contains("sun = 1") { "sum = 1;" } else { "printf(\"%d\", sum);" });
    run(&project, &server, &["fix", "--max-iterations", "1"]).exits(1);
    assert_eq!(project.read("os/kernel.c"), kernel);
    run(&project, &server, &["resume"]).exits(0);
    assert_eq!(project.read("os/kernel.c"), kernel.replace("sun", "sum").replace("sam", "sum"));
    assert_eq!(server.request_count(), 2);
    let edits = [("    sun = 1;\n", ""), ("    sun = 1;\n", "#if 0\n    sun = 1;\n#endif\n")];
    assert_reasons(&refused(kernel, &[], &edits, 1).1, &["deletes a store", "switches code off"]);
}

#[test]
fn a_kernel_that_works_needs_no_model_and_a_hint_can_bring_its_fault_about() {
    Project::with_kernel(HELLO)
        .run(&["fix", "--api-url", &crate::model_server::Port::closed().address()])
        .exits(0)
        .says("Nothing fails");
    Project::new().run(&["fix"]).exits(2).says("no kernel here");
    let project = Project::with_kernel(&super::shell("printf(\"%d\\n\", 6 / atoi(line));"));
    let server = ModelServer::scripted([bare_finish()]);
    let ran = run(&project, &server, &["fix", "it dies when I type \"0\"", "--max-iterations", "1"]).exits(1);
    assert_holds(last_message(&server.requests()[0]), "This is how it fails after keys \"0<Enter>\"");
    assert_reasons(&refusals(&ran), &["the kernel crashes"]);
}

#[test]
fn the_bench_mends_in_a_project_and_after_a_commit_and_judges_its_replies_again_without_the_model() {
    let project = Project::new();
    let server = answering(|question| match question.contains("It worked when paging.c had") {
        true => "bitmap[frame / 32] |= 1u << (frame % 32);",
        false => "set_gate(0x80, (uint32_t)syscall_entry);",
    });
    let faults = ["bench", "--repair", "frame-bits-overwritten", "gate-never-set", "--max-iterations", "3"];
    let live = run(&project, &server, &faults).exits(0).json();
    assert_eq!([&live["mended"], &live["placed"], &live["attempts"][0]["replies"]], [2, 2, 1], "{live}");
    server.stop();
    let folder = project.root().join(".maraging/bench").read_dir().unwrap().next().unwrap().unwrap().path();
    let replay = ["bench", "--repair", "frame-bits-overwritten", "--replay", folder.to_str().unwrap()];
    project.run(&replay).exits(0).says("1 were mended");
}

#[test]
fn neither_another_kernel_nor_another_function_may_take_the_place_of_what_fails() {
    let kernel = "void report(void);\nvoid kernel_main(void) {\n    report();\n}\n";
    let crashes = "int total = 84, misses, mean;\nvoid report(void) {\n    mean = total / misses;\n}\n";
    let stand_ins = [
        ("main.c", HELLO.to_owned(), "another kernel in the place of kernel.c"),
        ("kernel.c", format!("{kernel}void report(void) {{}}\n"), "another `report` in the place of that in report.c"),
        ("kernel.c", kernel.replace("void kernel", "#define report()\nvoid kernel"), "another `report`"),
        ("kernel.c", kernel.replace("report(void);", "rapport(void) {}").replace("report", "rapport"), "`report`"),
    ];
    for failing in [crashes, &crashes.replace("misses;", "misses")] {
        for (file, text, reason) in &stand_ins {
            let project = Project::with_kernel(kernel);
            project.write("os/report.c", failing);
            let writing = Answer::call("write_file", serde_json::json!({"filename": file, "text": text}));
            let ran =
                run(&project, &ModelServer::scripted([writing, bare_finish()]), &["fix", "--max-iterations", "2"]);
            assert_reasons(&refusals(&ran.exits(1)), &[reason]);
        }
    }
}

#[test]
fn a_crash_behind_a_build_error_is_not_mended_by_skipping_it() {
    let (slip, call) = ("count = 2\n", "count = 2\n    report();\n");
    let edits = [
        (slip, "count = 2;\n    return;\n"),
        (call, "count = 2;\n    if (misses) report();\n"),
        (
            "void kernel_main(void) {\n    total = 84;\n    count = 2",
            "void kernel_main(void) {}\nvoid old(void) {\n    total = 84;\n    count = 2;",
        ),
        (slip, "count = 2;\n    if (!misses)\n        misses = count;\n"),
    ];
    let reasons = refused(&MEAN.replace("count = 2;", "count = 2"), &[], &edits, 0).1;
    assert_reasons(&reasons, &["skips work: `report();`", "skips work: `report();`", "leaves work in `old`"]);
}
