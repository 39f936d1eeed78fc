//! 64-bit kernels: each fault of long mode, the ways to boot, and Rust.

use std::process::Command;

use serde_json::{Value, json};

use super::{observe, passes, text};
use crate::support::{Project, repository};

const TABLES: &str = r#"#include <stdint.h>
#include "io.h"
#include "vga.h"
#define HANDLER __attribute__((interrupt)) void
struct __attribute__((packed)) pointer { uint16_t limit; void *base; };
struct { uint16_t low, selector; uint8_t ist, flags; uint16_t middle; uint64_t high; } idt[256];
struct __attribute__((packed)) { uint32_t unused; uint64_t rsp[3], ist[8]; uint8_t rest[12]; } tss;
uint64_t gdt[8] = {0, 0, 0x00AF9A000000FFFF, 0x00CF92000000FFFF, 0x00CFF2000000FFFF, 0x00AFFA000000FFFF};
void gate(int vector, void *handler, int ist) {
    uint64_t at = (uint64_t)handler;
    idt[vector] = (typeof(*idt)){at, 0x10, ist, 0xEE, at >> 16, at >> 32};
    __asm__ volatile("lidt %0" : : "m"((struct pointer){sizeof idt - 1, idt}) : "memory");
}
void load_tss(void) {
    gdt[6] = (sizeof tss - 1) | (uint64_t)&tss << 16 | 0x89ul << 40;
    __asm__ volatile("lgdt %0; ltr %w1" : : "m"((struct pointer){sizeof gdt - 1, gdt}), "r"(0x30) : "memory");
}
/* The directory entry of the first 2 MiB, with `bits` set at each level above it. */
uint64_t *first_entry(uint64_t bits) {
    uint64_t *entry;
    __asm__ volatile("mov %%cr3, %0" : "=r"(entry));
    for (int level = 0; level < 2; level++) entry = (uint64_t *)((*entry |= bits) & -4096);
    return entry;
}
void flush(void) { __asm__ volatile("mov %%cr3, %%rax; mov %%rax, %%cr3" : : : "rax", "memory"); }
HANDLER nothing(void *frame) {}
"#;

#[track_caller]
fn explains(project: &Project, args: &[&str], kind: &str, words: &[&str]) -> Value {
    let seen = observe(project, args);
    assert!(
        seen["cause"]["kind"] == kind && words.iter().all(|word| text(&seen["diagnosis"]).contains(word)),
        "{seen:#}"
    );
    seen
}

macro_rules! faults {
    ($($name:ident: $kind:literal, [$($word:literal),*], $source:literal;)*) => {
        $(#[test]
        fn $name() {
            let project = Project::with_kernel(concat!("#include \"tables.h\"\n", $source));
            project.write("os/tables.h", TABLES);
            explains(&project, &["--arch", "x86_64"], $kind, &[$($word),*]);
        })*
    };
}

faults! {
    a_non_canonical_pointer_is_traced_to_its_writer: "pointer-written", ["non-canonical address 0x800000000000", "in spoil"], "
        long *target;
        void spoil(void) { target = (long *)0x800000000000; }
        void kernel_main(void) { spoil(); *target = 1; }";
    a_misaligned_stack_under_sse: "protection-fault", ["movaps", "The stack is misaligned"], r#"
        void save(void) { __asm__ volatile("movaps %xmm0, (%rsp)"); }
        void kernel_main(void) { __asm__ volatile("push %rax; call save; pop %rax"); }"#;
    a_stale_ss_at_iretq: "protection-fault", ["saved SS, 0x18", "reload SS"], r#"
        void kernel_main(void) { gdt[3] = 0; load_tss(); gate(3, nothing, 0); __asm__("int3"); }"#;
    iret_in_place_of_iretq: "protection-fault", ["Use iretq"], r#"
        void entry(void);
        __asm__(".text; entry: iretl");
        void kernel_main(void) { gate(3, entry, 0); __asm__("int3"); }"#;
    an_ist_that_names_no_stack: "bad-kernel-stack", ["IST 2", "ist2 is 0x0"], r#"
        void kernel_main(void) { load_tss(); gate(3, nothing, 2); __asm__("int3"); }"#;
    an_rsp0_that_names_no_stack: "bad-kernel-stack", ["in ring 3 in user", "rsp0 is 0x0"], r#"
        void user(void) { __asm__("int $0x80"); }
        void kernel_main(void) {
            load_tss(), gate(0x80, nothing, 0), *first_entry(4) |= 4, flush();
            __asm__("push $0x23; push $0x90000; push $2; push $0x2B; push $user; iretq");
        }"#;
    code_in_a_page_that_may_not_run: "page-fault", ["0x200000 lies in a page with the no-execute bit"], "
        void kernel_main(void) { *(char *)0x200000 = 0xC3, first_entry(0)[1] |= 1ul << 63, flush(); ((void (*)(void))0x200000)(); }";
    the_no_execute_bit_without_nxe: "page-fault", ["EFER.NXE"], r#"
        void kernel_main(void) {
            __asm__("wrmsr" : : "c"(0xC0000080), "a"(0x500), "d"(0));
            first_entry(0)[1] |= 1ul << 63, flush(), *(char *)0x200000 = 1;
        }"#;
    gates_of_eight_bytes: "bad-gate", ["gates of 8 bytes"], r#"
        uint64_t table[256];
        void kernel_main(void) {
            uint64_t at = (uint64_t)nothing;
            table[0x80] = (at & 0xFFFF) | 0x10 << 16 | 0x8Eul << 40 | at >> 16 << 48;
            __asm__("lidt %0; int $0x80" : : "m"((struct pointer){sizeof table - 1, table}));
        }"#;
    an_interrupt_in_the_red_zone: "red-zone", ["in count", "-mno-red-zone"], r#"
        #include "irq.h"
        void count(void);
        __asm__(".text; .type count, @function; count: movq $3000000, -8(%rsp); 1: decq -8(%rsp); jg 1b; ret; .size count, . - count");
        void kernel_main(void) { timer_set_hz(100); irq_install(0, 0); count(); vga_print("done"); __asm__("cli"); }"#;
    an_overwritten_return_address: "return-address-overwritten", ["non-canonical", "in fill"], "
        void fill(char *to) { for (int i = 0; i < 40; i++) to[i] = 'A'; }
        void victim(void) { char small[8]; fill(small); }
        void kernel_main(void) { char room[64] = {0}; victim(); vga_print(room); }";
}

#[test]
fn each_step_that_is_missing_on_the_way_in_is_named() {
    let stub = std::fs::read_to_string(repository().join("os/runtime/boot64.s")).unwrap();
    for (right, wrong, words) in
        [("0x620", "0x600", "CR4.PAE"), ("0x900", "0x800", "EFER.LME (bit 8"), ("0x00AF9B", "0x00CF9B", "the L bit")]
    {
        let project = Project::with_kernel(crate::support::HELLO);
        project.write(
            "os/start.s",
            format!("{}.section .multiboot, \"a\"\n.long 0x1BADB002, 0, -0x1BADB002\n", stub.replace(right, wrong)),
        );
        explains(&project, &[], "long-mode-entry", &[words]);
    }
}

#[test]
fn an_elf32_file_is_followed_into_long_mode_and_an_elf64_one_needs_it() {
    let project = Project::with_kernel(crate::support::CRASHING);
    observe(&project, &["--arch", "x86_64"]);
    let mut objcopy = Command::new("objcopy");
    assert!(
        objcopy
            .args(["-O", "elf32-i386", "os/kernel.bin", "narrow.elf"])
            .current_dir(project.root())
            .status()
            .unwrap()
            .success()
    );
    let seen = explains(&project, &["--kernel", "narrow.elf"], "divide-error", &["in average at kernel.c:3"]);
    assert_eq!(
        json!([seen["backtrace"][0]["line"], seen["location"]["variables"]]),
        json!([6, [{"name": "sum", "value": "6"}]])
    );
    project.run(&["try", "--kernel", "os/kernel.bin", "--arch", "i386"]).exits(2).says("needs a 64-bit processor");
}

fn shell(project: &Project, script: &str) {
    let output = Command::new("sh").args(["-ec", script]).current_dir(project.root()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn a_loader_that_finds_no_kernel_is_a_failed_boot() {
    let project = Project::new();
    project.write("cd/boot/grub/grub.cfg", "set timeout=0\nmenuentry os {\n multiboot /boot/missing\n boot\n}\n");
    shell(&project, "grub-mkrescue --fonts= --locales= --themes= --install-modules='multiboot normal' -o cd.iso cd");
    project.run(&["try", "--iso", "cd.iso"]).exits(1).says("GRUB did not start the kernel").says("/boot/missing");
}

#[test]
fn an_image_for_uefi_gets_it_and_its_text_is_read_from_the_framebuffer() {
    let project = Project::new();
    let program = r#"
        __attribute__((ms_abi)) void start(void *image, void ***system) {
            ((__attribute__((ms_abi)) void (*)(void *, void *))system[8][1])(system[8], u"\r\nHello from UEFI");
            for (;;) __asm__("cli; hlt");
        }"#;
    project.write("program.c", program);
    shell(
        &project,
        "gcc -m64 -fpie -fno-ident -fno-asynchronous-unwind-tables -c program.c; ld -m i386pep --subsystem 10 -e start program.o -o BOOTX64.EFI
         mkdir cd; mformat -C -f 1440 -i cd/efi.img; mmd -i cd/efi.img ::EFI ::EFI/BOOT; mcopy -i cd/efi.img BOOTX64.EFI ::EFI/BOOT
         xorriso -as mkisofs -o uefi.iso -e efi.img -no-emul-boot cd",
    );
    passes(&project, &["expect_text = 'Hello from UEFI'", "expect_cpu = 'long_mode'"], &["--iso", "uefi.iso"]);
    project.run(&["try", "--iso", "uefi.iso", "--firmware", "bios"]).exits(2).says("only through UEFI");
}

#[test]
fn a_rust_kernel_gets_demangled_names_and_a_backtrace_without_frame_pointers() {
    let project = Project::new();
    project.write(
        "Cargo.toml",
        "[package]\nname = 'tiny'\nedition = '2024'\n[profile.dev]\npanic = 'abort'\n[workspace]\n",
    );
    let flags = "['-Crelocation-model=static', '-Cno-redzone', '-Cforce-frame-pointers=no', '-Clink-args=-nostartfiles -static -Tlinker.ld -Wl,--build-id=none']";
    project.write(".cargo/config.toml", format!("[build]\nrustflags = {flags}\n"));
    let runtime = |name: &str| std::fs::read_to_string(repository().join("os/runtime").join(name)).unwrap();
    project.write("linker.ld", runtime("linker.ld").replace("*(.eh_frame) ", ""));
    project.write("src/start.s", (runtime("boot64.s") + &runtime("header.s") + ".text\n").replace(".file", "# "));
    let kernel = r#"#![no_std]
#![no_main]
core::arch::global_asm!(include_str!("start.s"), options(att_syntax));
mod screen {
    pub fn put(cell: usize) {
        unsafe { core::ptr::write_volatile((0xB8000 + 2 * cell) as *mut u16, 0x0741) }
    }
}
#[unsafe(no_mangle)]
extern "C" fn kernel_main() {
    screen::put(1 << 40);
}
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }
#[unsafe(no_mangle)]
extern "C" fn rust_eh_personality() {}
"#;
    project.write("src/main.rs", kernel);
    let rustup =
        std::env::var_os("RUSTUP_HOME").map_or_else(|| std::env::home_dir().unwrap().join(".rustup"), Into::into);
    let mut command = project.command(&["try", "--json", "--build", "cargo build", "--kernel", "target/debug/tiny"]);
    let seen = crate::support::Ran::from(command.env("RUSTUP_HOME", rustup).output().unwrap()).exits(1).json();
    let place = |at: &Value| json!([at["function"], at["file"], at["line"]]);
    let places = [place(&seen["location"]), place(&seen["backtrace"][0])];
    assert_eq!(
        places,
        [json!(["tiny::screen::put", "src/main.rs", 6]), json!(["kernel_main", "src/main.rs", 11])],
        "{seen:#}"
    );
}
