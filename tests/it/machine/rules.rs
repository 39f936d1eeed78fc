//! One kernel for each rule of the diagnosis, and healthy neighbours that must raise no alarm.

use super::{observe, project, text};

/// `expected` is the outcome and the exception. The line marked `// here` is the location.
#[track_caller]
fn check(source: &str, keys: &str, expected: &str, words: &[&str]) {
    let args = if keys.is_empty() { vec![] } else { vec!["--keys", keys] };
    let seen = observe(&project(source), &args);
    assert_eq!(format!("{} {}", text(&seen["outcome"]), text(&seen["exception"])).trim(), expected, "{seen:#}");
    if let Some(index) = source.lines().position(|line| line.ends_with("// here")) {
        assert_eq!(seen["location"]["line"], index + 2, "{seen:#}");
        assert!(text(&seen["location"]["source"]).ends_with("// here"), "{seen:#}");
    }
    let diagnosis = text(&seen["diagnosis"]);
    assert!(words.iter().all(|word| diagnosis.contains(word)) && diagnosis.is_empty() == words.is_empty(), "{seen:#}");
}

macro_rules! rules {
    ($($name:ident $(typing $keys:literal)?: $expected:literal, [$($word:literal),*], $source:literal;)*) => {
        $(#[test]
        fn $name() {
            check($source, concat!("" $(, $keys)?), $expected, &[$($word),*]);
        })*
    };
}

rules! {
    division_by_zero: "crashed #DE", ["Division by zero in share", "No IDT"], "
        int share(int total, int people) {
            return total / people; // here
        }
        void kernel_main(void) { share(9, 0); }";
    a_quotient_that_overflows: "crashed #DE", ["divisor is -1"], "
        int least = -2147483647 - 1, minus_one = -1;
        void kernel_main(void) { vga_print_int(least / minus_one); }";
    interrupts_without_an_idt: "crashed #GP", ["IRQ 0", "no IDT", "not remapped"], "
        void kernel_main(void) {
            IDLE(); // here
        }";
    a_missing_gate typing "a": "crashed #GP", ["IRQ 1", "no gate for vector 33"], "
        void kernel_main(void) { vga_putc('>'); start(2); IDLE(); }";
    a_gate_that_is_not_present: "crashed #NP", ["gate 32 is not present"], "
        HANDLER tick(void *frame) { EOI(); }
        void kernel_main(void) { gate(32, tick); idt[32].flags = 0x0E00; start(1); IDLE(); }";
    a_gate_of_the_wrong_type: "crashed #GP", ["gate 32", "0x8E"], "
        HANDLER tick(void *frame) { EOI(); }
        void kernel_main(void) { gate(32, tick); idt[32].flags = 0x8C00; start(1); IDLE(); }";
    a_gate_without_its_high_half: "crashed", ["gate 32 points to", "address >> 16"], "
        HANDLER tick(void *frame) { EOI(); }
        void kernel_main(void) { gate(32, tick); idt[32].high = 0x20; start(1); IDLE(); }";
    a_gate_that_leads_to_data_which_moves_the_stack: "crashed #UD", ["gate 32 points to"], "
        char data[] = {0x83, 0xEC, 0x40, 0x0F, 0x0B};
        void kernel_main(void) { gate(32, data); start(1); IDLE(); }";
    an_idt_limit_in_entries: "crashed #GP", ["limit is 255", "size in bytes"], "
        HANDLER tick(void *frame) { EOI(); }
        void kernel_main(void) { gate(32, tick); start(1); load_idt(255); IDLE(); }";
    a_gate_with_a_tutorials_selector: "crashed #GP", ["selector 0x08", "0x10"], "
        HANDLER call(void *frame) {}
        void kernel_main(void) {
            gate(0x80, call); idt[0x80].selector = 8; start(0);
            __asm__(\"int $0x80\"); // here
        }";
    a_padded_idt_pointer: "crashed #GP", ["`idt`", "packed"], "
        HANDLER call(void *frame) {}
        struct { uint16_t limit; void *base; } padded = {sizeof idt - 1, idt};
        void kernel_main(void) { gate(0x80, call); __asm__(\"lidt padded; int $0x80\"); }";
    a_padded_gdt_pointer: "crashed #GP", ["`table`", "packed"], "
        uint64_t table[3] = {0, 0x00CF9A000000FFFF, 0x00CF92000000FFFF};
        struct { uint16_t limit; void *base; } padded = {sizeof table - 1, table};
        void kernel_main(void) { __asm__(\"lgdt padded; ljmp $8, $1f; 1:\"); }";
    a_selector_beyond_the_gdt: "crashed #GP", ["selector 0x28", "beyond the GDT's limit"], "
        void kernel_main(void) {
            __asm__(\"mov %0, %%ds\" : : \"r\"(0x28)); // here
        }";
    a_gdt_without_a_far_jump: "crashed #GP", ["`iret`", "no code segment", "far jump"], "
        uint64_t table[3] = {0, 0x00CF9A000000FFFF, 0x00CF92000000FFFF};
        struct pointer mine = {sizeof table - 1, table};
        HANDLER call(void *frame) {}
        void kernel_main(void) { gate(0x80, call); idt[0x80].selector = 8; start(0); __asm__(\"lgdt mine; int $0x80\"); }";
    an_error_code_left_on_the_stack: "crashed #GP", ["one word too many", "error code"], "
        HANDLER on_fault(void *frame) { pages[900] = 900 << 12 | 3; }
        void kernel_main(void) { gate(14, on_fault); start(0); paging(0, 511); *(int *)(900 << 12) = 1; }";
    an_irq_on_an_exceptions_vector: "halted", ["IRQ 0", "double fault", "Remap"], "
        HANDLER panic(void *frame) { vga_print(\"panic\"); for (;;) __asm__(\"hlt\"); }
        void kernel_main(void) { gate(8, panic); load_idt(2047); IDLE(); }";
    an_unmapped_kernel: "crashed #PF", ["own code", "Identity-map"], "
        void kernel_main(void) { paging(0, 255); }";
    an_unmapped_page: "crashed #PF", ["wrote 0xe0000000", "not mapped"], "
        void kernel_main(void) {
            paging(0, 1023);
            *(int *)0xE0000000 = 1; // here
        }";
    a_null_pointer_in_the_library: "crashed #PF", ["null pointer", "in vga_print, called in kernel_main"], "
        void kernel_main(void) {
            paging(1, 1023);
            vga_print((char *)0); // here
        }";
    a_read_only_page: "crashed #PF", ["read-only"], "
        void kernel_main(void) { pages[900] = 900 << 12 | 1; paging(0, 511); *(int *)(900 << 12) = 1; }";
    sse_before_it_is_enabled: "crashed #UD", ["SSE", "OSFXSR"], "
        void kernel_main(void) {
            __asm__(\"xorps %xmm1, %xmm1\"); // here
        }";
    a_trap_instruction: "crashed #UD", ["ud2"], "void kernel_main(void) { __builtin_trap(); }";
    a_move_to_cs: "crashed #UD", ["far jump"], "void kernel_main(void) { __asm__(\".byte 0x8E, 0xC8\"); }";
    a_null_function_pointer: "crashed", ["null function pointer"], "
        void (*hook)(void);
        void kernel_main(void) {
            hook(); // here
        }";
    a_wild_function_pointer: "crashed", ["bad function pointer", "outside the kernel's code"], "
        void (*hook)(void) = (void *)0x5000000;
        void kernel_main(void) {
            hook(); // here
        }";
    an_overwritten_return_address: "crashed", ["wild return", "\"AAAA\"", "in fill", "from greet"], "
        void fill(char *to, int count) { while (count--) *to++ = 'A'; }
        void greet(void) { char name[8]; fill(name, 40); }
        void kernel_main(void) { greet(); }";
    endless_recursion: "crashed", ["Stack overflow", "descend recurses"], "
        int descend(int depth) { return descend(depth + 1) + 1; }
        void kernel_main(void) { descend(0); }";
    a_local_array_larger_than_the_stack: "crashed", ["Stack overflow", "static"], "
        void kernel_main(void) { char frame[640 * 480]; for (int i = 0; i < 640 * 480; i++) frame[i] = 1; vga_print(frame); }";
    a_handler_that_returns_to_the_fault: "running #UD", ["handler ignore", "for ever"], "
        HANDLER ignore(void *frame) {}
        void kernel_main(void) {
            gate(6, ignore); start(0);
            __asm__(\"ud2\"); // here
        }";
    a_handler_that_faults_itself: "crashed #UD", ["handler itself faults", "Division by zero in report"], "
        int zero;
        HANDLER report(void *frame) { zero = 5 / zero; }
        void kernel_main(void) {
            gate(0, report); gate(6, report); start(0);
            __asm__(\"ud2\"); // here
        }";
    an_exception_that_a_panic_handler_caught: "halted #DE", ["Division by zero", "stopped in panic"], "
        int zero;
        HANDLER panic(void *frame) { vga_print(\"panic\"); for (;;) __asm__(\"hlt\"); }
        void kernel_main(void) {
            gate(0, panic); start(0);
            zero = 5 / zero; // here
        }";
    a_handler_that_ends_in_ret: "halted", ["tick", "not iret"], "
        void tick(void) { EOI(); }
        void kernel_main(void) { vga_putc('>'); gate(32, tick); start(1); __asm__(\"sti\"); for (;;) __asm__(\"hlt\"); }";
    an_irq_that_is_never_acknowledged: "idle", ["IRQ 0", "EOI", "End tick"], "
        HANDLER tick(void *frame) { vga_putc('.'); }
        void kernel_main(void) { gate(32, tick); start(1); IDLE(); }";
    a_masked_irq typing "a": "idle", ["IRQ 1", "masked", "bit 1"], "
        HANDLER key(void *frame) { inb(0x60); EOI(); }
        void kernel_main(void) { vga_putc('>'); gate(33, key); start(0); IDLE(); }";
    a_masked_cascade: "idle", ["IRQ 12", "bit 2, the cascade"], "
        HANDLER mouse(void *frame) { inb(0x60); outb(0xA0, 0x20); EOI(); }
        void kernel_main(void) { vga_putc('>'); gate(44, mouse); start(1 << 12); IDLE(); }";
    a_scancode_that_is_never_read typing "ab": "idle", ["did not read port 0x60"], "
        HANDLER key(void *frame) { vga_putc('k'); EOI(); }
        void kernel_main(void) { gate(33, key); start(2); IDLE(); }";
    a_scancode_left_by_a_handler_of_the_librarys typing "ab": "idle", ["The handler ran", "did not read port 0x60"], "
        #include \"irq.h\"
        void key(void) { vga_putc('k'); }
        void kernel_main(void) { irq_install(1, key); IDLE(); }";
    a_byte_from_before_the_pic: "idle", ["before the PIC", "drain"], "
        HANDLER key(void *frame) { inb(0x60); EOI(); }
        void kernel_main(void) { vga_putc('>'); outb(0x60, 0xF4); gate(33, key); start(2); IDLE(); }";
    a_halt_without_sti: "halted", ["interrupts off", "Run sti"], "
        HANDLER tick(void *frame) { EOI(); }
        void kernel_main(void) {
            vga_putc('>'); gate(32, tick); start(1);
            for (;;) __asm__(\"hlt\"); // here
        }";
    a_spin_on_a_flag: "running", ["spins in kernel_main", "interrupts off"], "
        volatile int ready;
        void kernel_main(void) {
            vga_putc('>');
            while (!ready) {} // here
        }";
    a_wait_for_an_absent_pci_device: "running", ["port 0xCFC", "no PCI device"], "
        void kernel_main(void) {
            vga_putc('>'); outl(0xCF8, 0x8000A000);
            while (inl(0xCFC) == 0xFFFFFFFF) {} // here
        }";
    a_spin_on_a_port: "running", ["port 0x2E8", "no device"], "
        void kernel_main(void) {
            vga_putc('>');
            while (inb(0x2E8) & 1) {} // here
        }";
    invisible_text: "halted", ["\"secret\" is invisible", "blue on blue"], "
        void kernel_main(void) { vga_print(\"plain \"); vga_color(BLUE); vga_background(BLUE); vga_print(\"secret\"); }";
    nothing_on_the_screen: "halted", ["Nothing was written"], "void kernel_main(void) {}";
    text_at_the_wrong_address: "halted", ["\"ok\"", "0xB80000"], "
        void kernel_main(void) { *(uint32_t *)0xB80000 = 0x0F6B0F6F; }";
    a_bios_call: "crashed #GP", ["BIOS", "port 0x60"], "
        void kernel_main(void) {
            __asm__(\"int $0x16\"); // here
        }";
    a_reboot_on_request: "crashed", ["reset the machine"], "void kernel_main(void) { outb(0x64, 0xFE); for (;;) {} }";

    healthy_final_loop: "running", [], "void kernel_main(void) { vga_print(\"done\"); for (;;) {} }";
    healthy_polled_keyboard typing "ab": "running", [], "
        void kernel_main(void) {
            for (vga_putc('>');; inb(0x60))
                while (!(inb(0x64) & 1)) {} // here
        }";
    healthy_slow_start: "halted", [], "
        void kernel_main(void) { for (volatile int i = 0; i < 5000000; i++) {} vga_print(\"late\"); }";
    healthy_demand_paging: "halted", [], "
        HANDLER map(void *frame, unsigned error) { uint32_t at; __asm__(\"mov %%cr2, %0\" : \"=r\"(at)); pages[at >> 12] = (at & ~4095) | 3; }
        void kernel_main(void) { gate(14, map); start(0); paging(0, 511); for (int page = 512; page < 1024; page++) *(int *)(page << 12) = 1; vga_print(\"ok\"); }";
    healthy_timer_on_its_default_vector: "idle", [], "
        HANDLER tick(void *frame) { EOI(); }
        void kernel_main(void) { vga_putc('>'); gate(8, tick); load_idt(2047); IDLE(); }";
    healthy_serial_only: "halted", [], "void kernel_main(void) { outb(0x3F8, 'a'); outb(0xE9, 'b'); }";
}

#[test]
fn a_crash_has_its_backtrace_error_code_screen_and_ports_on_both_ways_of_booting() {
    let project = project(
        "void load(int selector) { __asm__(\"mov %0, %%es\" : : \"r\"(selector)); }
        void set_up(void) { load(0x40); }
        void kernel_main(void) { vga_print(\"so far\"); outb(0x3F8, 's'); outb(0xE9, 'd'); set_up(); }",
    );
    for boot in ["direct", "iso"] {
        let seen = observe(&project, &["--boot", boot]);
        assert_eq!(seen["boot"], boot);
        assert_eq!(seen["exception_detail"], "#GP, general protection fault, error code 0x40: GDT selector 0x40");
        let callers: Vec<_> = seen["backtrace"]
            .as_array()
            .unwrap()
            .iter()
            .map(|frame| (text(&frame["function"]), frame["line"].as_u64().unwrap()))
            .collect();
        assert_eq!(callers, [("set_up", 3), ("kernel_main", 4)]);
        assert_eq!([&seen["screen"]["text"], &seen["serial"], &seen["debug_output"]], ["so far", "s", "d"]);
    }
}
