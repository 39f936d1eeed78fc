//! The line that made a fault, found by booting again.

use serde_json::json;

use super::{observe, project, text};

/// The kernel's line that ends in `// here` must be the cause, and the diagnosis must hold `said`.
#[track_caller]
fn is_blamed(kind: &str, said: &str, source: &str) -> String {
    let seen = observe(&project(source), &[]);
    let line = source.lines().position(|line| line.ends_with("// here")).unwrap() + 2;
    assert_eq!(json!([seen["cause"]["kind"], seen["cause"]["line"]]), json!([kind, line]), "{seen:#}");
    assert!(text(&seen["diagnosis"]).contains(said), "{seen:#}");
    text(&seen["diagnosis"]).into()
}

#[test]
fn a_gate_that_was_sound_was_overwritten_and_not_forgotten() {
    let said = is_blamed(
        "idt-overwritten",
        "overwritten in wipe",
        "
        HANDLER call(void *frame) {}
        void wipe(char *at) { for (int i = 0; i < 64; i++) at[i] = 0; } // here
        void kernel_main(void) { gate(0x80, call); start(0); wipe((char *)&idt[0x7E]); __asm__(\"int $0x80\"); }",
    );
    assert!(said.contains("called from kernel_main") && !said.contains("Fill in"));
}

#[test]
fn a_function_pointer_in_a_table_is_traced_to_its_writer() {
    is_blamed(
        "function-pointer-written",
        "overwritten in rename",
        "
        void fine(void) {}
        struct { char name[4]; void (*run)(void); } jobs[2] = {{\"a\", fine}, {\"b\", fine}};
        void rename(char *to, char *from) { while (*from) *to++ = *from++; } // here
        void kernel_main(void) { rename(jobs[1].name, \"too long\"); for (int i = 0; i < 2; i++) jobs[i].run(); }",
    );
}

#[test]
fn a_return_address_and_a_pointer_are_traced_to_their_writers() {
    is_blamed(
        "return-address-overwritten",
        "in fill",
        "
        void fill(char *at) { for (int i = 0; i < 40; i++) at[i] = 'A'; } // here
        void victim(void) { char small[4]; fill(small); }
        void kernel_main(void) { char room[64] = {0}; victim(); vga_print(room); }",
    );
    is_blamed(
        "pointer-written",
        "`head`",
        "
        int *head;
        void spoil(void) { head = (int *)0x7000000; } // here
        void kernel_main(void) { paging(0, 511); spoil(); *head = 1; }",
    );
}

#[test]
fn a_write_that_cannot_show_is_placed() {
    is_blamed(
        "wrong-screen-address",
        "0xB800.",
        "
        void kernel_main(void) { *(volatile uint32_t *)0xB800 = 0x07690748; } // here",
    );
    is_blamed(
        "pixels-in-text-mode",
        "text mode",
        "
        void kernel_main(void) { ((volatile char *)0xA0000)[3210] = 4; } // here",
    );
}

#[test]
fn lidt_of_the_table_itself_and_a_loop_that_reads_nothing_are_placed() {
    is_blamed(
        "idt-pointer-wrong",
        "the table `idt` itself",
        "
        void load(void) { __asm__(\"lidt idt\"); } // here
        void kernel_main(void) { load(); __asm__(\"int $0x80\"); }",
    );
    is_blamed(
        "loop-reads-nothing",
        "volatile",
        "
        int ready;
        __attribute__((optimize(\"O2\"))) void wait(void) { while (!ready); } // here
        void kernel_main(void) { vga_print(\"a\"); start(0); __asm__(\"sti\"); wait(); ready = 1; }",
    );
}

#[test]
fn an_error_of_the_assembler_has_a_file_and_a_remedy() {
    let seen =
        observe(&project("int count;\n__asm__(\".asciz \\\"x\\\"\");\nvoid kernel_main(void) { count++; }"), &[]);
    assert!(seen["diagnostics"][0]["file"] == "kernel.c" && text(&seen["diagnosis"]).contains(".text"), "{seen:#}");
}

#[test]
fn an_entry_that_changed_without_a_flush_is_found_and_one_with_a_flush_is_not() {
    let source = r#"
        char frames[2][4096] __attribute__((aligned(4096))) = {"old", "new"};
        void show(char *frame) { pages[1023] = (uint32_t)frame | 3; FLUSH; vga_print((char *)0x3FF000); } // here
        void kernel_main(void) { paging(0, 1023); show(frames[0]); show(frames[1]); }"#;
    is_blamed("stale-tlb", "0x3ff000 was changed in show", &source.replace("FLUSH", ""));
    assert_eq!(observe(&project(&source.replace("FLUSH", "paging(0, 0)")), &[])["diagnosis"], "");
}

#[test]
fn a_failed_check_is_tried_again_with_range_checks_and_a_passed_one_is_not() {
    let project = project(
        "struct { int slots[4], total; } shelf;
        void kernel_main(void) { for (int i = 0; i <= 4; i++) shelf.slots[i] = 7; vga_print_int(shelf.total); }",
    );
    let seen = observe(&project, &["--expect", "0"]);
    assert_eq!(json!([seen["cause"]["kind"], seen["cause"]["line"]]), json!(["out-of-range", 3]), "{seen:#}");
    assert!(text(&seen["diagnosis"]).contains("(i=4)"), "{seen:#}");
    assert_eq!(observe(&project, &["--expect", "7"])["diagnosis"], "");
}

#[test]
fn a_kernel_that_works_only_without_optimisation_is_told_so() {
    let project = project(
        r#"int value;
        void kernel_main(void) { value = 1; __asm__ volatile("movl $2, value" : :); vga_print_int(value); }"#,
    );
    project.write("maraging.toml", "optimize = 'O2'");
    assert_eq!(observe(&project, &["--expect", "2"])["cause"]["kind"], "needs-no-optimisation");
}

#[test]
fn text_in_the_colour_bytes_or_below_the_screen_is_pointed_out() {
    for (store, said) in [
        ("[i] = c << 8 | 15", "\"hello\" was written into the colour bytes"),
        ("[2000 + i] = 15 << 8 | c", "\"hello\" was written to row 25"),
    ] {
        let source = format!(
            "void kernel_main(void) {{ for (int i = 0, c; (c = \"hello\"[i]); i++) ((short *)0xB8000){store}; }}"
        );
        let seen = observe(&project(&source), &["--expect", "hello"]);
        assert!(text(&seen["diagnosis"]).contains(said), "{seen:#}");
    }
}

#[test]
fn a_stack_that_grows_out_of_its_array_is_named() {
    let seen = observe(
        &project(
            r#"char spare[4096] = {1}, stack[512] = {1};
            int deep(int left) { volatile char room[64]; room[0] = left; return left ? deep(left - 1) : 7 / room[0]; }
            void task(void) { deep(8); }
            void kernel_main(void) { __asm__ volatile("mov %0, %%esp; xor %%ebp, %%ebp; call task" : : "r"(stack + 512)); }"#,
        ),
        &[],
    );
    assert!(text(&seen["diagnosis"]).contains("began in `stack`, which holds 512 bytes"), "{seen:#}");
}
