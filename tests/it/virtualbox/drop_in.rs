//! A folder as the Python MaragingLoop leaves it is a workspace.

use serde_json::json;

use super::host::Host;
use crate::model_server::{Answer, ModelServer};

on_both_back_ends!(an_old_folder_with_its_own_stub_and_env_works_unchanged);

/// Like the Python program's, it sets up no stack and no GDT.
const STUB: &str = "\
.section .multiboot, \"a\"
.long 0x1BADB002, 3, -(0x1BADB002 + 3)
.text
.globl _start
_start:
    push %ebx
    push %eax
    call kernel_main
    cli
1:  hlt
    jmp 1b
";

const SCRIPT: &str = "\
ENTRY(_start)
SECTIONS {
    . = 1M;
    .text : { *(.multiboot) *(.text*) }
    .rodata : { *(.rodata*) }
    .data : { *(.data) }
    .bss : { *(COMMON) *(.bss) }
}
";

fn printing(text: &str) -> String {
    format!(
        "void print(const char *text) {{\n    volatile short *cell = (short *)0xB8000;\n    \
         while (*text) *cell++ = 0x0700 | *text++;\n}}\nvoid kernel_main(void) {{ print(\"{text}\"); }}\n"
    )
}

fn an_old_folder_with_its_own_stub_and_env_works_unchanged(host: Host) {
    let server = ModelServer::scripted([
        Answer::call("thinking", json!({"justification": "Start afresh."})),
        Answer::call("write_kernel", json!({"text": printing("hello")})),
        Answer::call("finish", json!({"answer": "It prints hello."})),
    ]);
    let env = format!(
        "# mine\r\nexport COMPLETION_API_URL=\"{}\"\r\nMODEL_NAME='my model'\r\nVBOX_VM_NAME=agentos\r\n",
        server.url()
    );
    let untouched = [
        (".env", env),
        ("os/multiboot.s", STUB.into()),
        ("os/linker.ld", SCRIPT.into()),
        ("os/Makefile", "all:\n\ttouch make-was-run\n".into()),
        ("os/snake.c", printing("snake")),
        ("os/editor.c", printing("editor")),
        ("os/accents.c", "    case 0x1A: return 0x82;\n}\n".into()),
        ("os/kernel.o", "stale".into()),
        ("os/os.iso.compilation.log", "=== Compilation Log ===\n".into()),
        ("screenshots/notes.txt", "keep".into()),
    ];
    for (path, text) in &untouched {
        host.project.write(path, text);
    }
    host.project.write("os/kernel.c", printing("old"));

    let seen = host.run(&["try", "--json", "snake.c"]).exits(0).json();
    assert_eq!((&seen["screen"]["text"], &seen["outcome"]), (&json!("snake"), &json!("halted")), "{seen:#}");

    let ran = host.run(&["print hello on VGA", "--tools", "classic", "--expect", "hello"]).exits(0);
    ran.says(if host.has_vm { "VirtualBox" } else { "QEMU" });
    assert_eq!(server.requests()[0]["model"], "my model");
    for (path, text) in &untouched {
        assert_eq!(host.project.read(path), *text, "{path}");
    }
    assert_eq!(host.project.read(".maraging/originals/kernel.c"), printing("old"));
    assert!(!host.project.root().join("os/make-was-run").exists());
}
